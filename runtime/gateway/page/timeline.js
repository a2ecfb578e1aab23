// The last day's incidents: a strip for each broker, and the latest in words.

/** @import { Incident, Status } from "./api.js" */
import { h } from "./dom.js";
import { clock, duration, list, say, term, when } from "./words.js";

export const DAY_MS = 86_400_000;
const QUARTER_HOUR_MS = 900_000;
/** In per cent of the day, so that a blip can be seen. */
const THINNEST = 0.6;
const MOST_LISTED = 8;

/**
 * @param {Status} status
 * @param {Incident[]} incidents
 */
export function timeline(status, incidents) {
  const now = Date.parse(status.now);
  const place = (/** @type {number} */ time) => Math.max(0, 100 - ((now - time) / DAY_MS) * 100);

  /** @type {(tone: string, from: string, to: ?string, title: string) => Element} */
  const bar = (tone, from, to, title) => {
    const x = Math.min(place(Date.parse(from)), 100 - THINNEST);
    const width = Math.max(place(to ? Date.parse(to) : now) - x, THINNEST);
    return h(
      `rect.${tone}`,
      { x: `${x}%`, width: `${width}%`, height: "100%" },
      h("title", {}, title),
    );
  };

  // The time before this start stays grey: mamori may not have been watching.
  const strips = Object.keys(status.brokers).flatMap((name) => {
    const own = incidents.filter((incident) => incident.brokers.includes(name));
    const label = say(`${name}: ${own.length} incidents`, `${name}：障害${own.length}件`);
    const bars = own.map((one) => bar(tone(one), one.started_at, one.ended_at, span(one, now)));
    const watched = bar("good", status.started_at, null, say("Watched", "監視中"));
    return [
      h("span.name", {}, name),
      h("svg.strip", { role: "img", "aria-label": label }, watched, bars),
    ];
  });

  // Some zones are off the hour by a quarter or a half.
  const last = now - (now % QUARTER_HOUR_MS);
  const ticks = Array.from({ length: 96 }, (_, back) => last - back * QUARTER_HOUR_MS)
    .filter((time) => /^(00|06|12|18):00$/.test(clock(time)) && place(time) > 6 && place(time) < 86)
    .map((time) =>
      h("text", { x: `${place(time)}%`, y: "12", "text-anchor": "middle" }, clock(time)),
    );
  const present = h("text", { x: "100%", y: "12", "text-anchor": "end" }, say("now", "現在"));

  const more = incidents.length - MOST_LISTED;
  return h(
    "div.card",
    {},
    h(
      "div.strips",
      {},
      strips,
      h("span"),
      h("svg.axis", { "aria-hidden": "true" }, ticks, present),
    ),
    h(
      "ul.rows",
      {},
      incidents.slice(0, MOST_LISTED).map((incident) => row(incident, now)),
      !incidents.length && h("li.quiet", {}, say("No incidents.", "障害はありません。")),
      more > 0 && h("li.quiet", {}, say(`and ${more} more`, `ほか${more}件`)),
    ),
  );
}

/** @param {Incident} incident */
function tone({ failure, announced_at }) {
  if (announced_at) return "bad";
  return failure.expected ? "calm" : "warn";
}

/**
 * @param {Incident} incident
 * @param {number} now
 */
function span({ started_at, ended_at, down_seconds }, now) {
  const start = when(Date.parse(started_at), now);
  const length = duration(down_seconds);
  return ended_at
    ? say(`${start}, lasted ${length}`, `${start}から${length}で復旧`)
    : say(`${start}, ${length} so far`, `${start}から継続中（${length}）`);
}

/**
 * @param {Incident} incident
 * @param {number} now
 */
function row(incident, now) {
  const { services, trades, failure } = incident;
  const names = [...services.named, ...(services.unnamed ? [say("unnamed", "名前なし")] : [])];
  /** @type {[number, string][]} */
  const counts = [
    [trades.entries_refused, say("Entries refused", "新規注文の拒否")],
    [trades.exits_failed, say("Exits failed", "決済の失敗")],
    [trades.orders_unknown, say("Orders unknown", "結果不明の注文")],
  ];
  const harm = counts.filter(([count]) => count).map(([count, what]) => `${what}: ${count}`);
  const reach = `${say("Services", "サービス")} ${names.length}/${services.known}: ${list(names)}`;
  return h(
    "li",
    {},
    h(
      "div.line",
      {},
      h(`strong.dot.${tone(incident)}`, {}, `${list(incident.brokers)} · ${term(failure.cause)}`),
      h("span.quiet", {}, span(incident, now)),
    ),
    h("p.detail", {}, failure.error),
    names.length > 0 && h("p.detail", {}, [reach, ...harm].join(" · ")),
  );
}
