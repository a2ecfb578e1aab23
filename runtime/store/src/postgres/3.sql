DROP PROCEDURE mamori_claim;

-- Makes claims in order, with one commit. Each is [row, the id that yields its key]. Gives
-- [holders, changes]: a row or null for each claim, and what each feed had before the first.
CREATE PROCEDURE mamori_claim_all(claims jsonb, feeds jsonb, INOUT answer text)
LANGUAGE plpgsql AS $$
DECLARE
    place BIGINT := mamori_lock();
    place_before BIGINT := place;
    changes json;
    given jsonb;
    yielding text;
    holder json;
    holders json[] := '{}';
BEGIN
    SELECT coalesce(json_agg(mamori_changes(feed) ORDER BY number), '[]') INTO changes
    FROM jsonb_array_elements(feeds) WITH ORDINALITY AS asked (feed, number);
    FOR given, yielding IN SELECT claim->0, claim->>1 FROM jsonb_array_elements(claims) claim LOOP
        SELECT mamori_json(r) INTO holder FROM mamori_rows r WHERE kind = given->>0 AND id = given->>1;
        IF holder IS NULL AND given->>3 IS NOT NULL THEN
            SELECT mamori_json(r) INTO holder FROM mamori_holder(given) r;
            IF holder->>1 = yielding THEN
                UPDATE mamori_rows SET key = NULL, written = place + 1
                WHERE kind = given->>0 AND id = yielding;
                holder := NULL;
            END IF;
        END IF;
        IF holder IS NULL THEN
            place := place + 2;
            PERFORM mamori_upsert(given, place);
        END IF;
        holders := array_append(holders, holder);
    END LOOP;
    IF place > place_before THEN
        UPDATE mamori_feed SET written = place;
    END IF;
    COMMIT;
    answer := json_build_array(holders, changes);
END $$;
