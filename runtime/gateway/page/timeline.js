// The last day's incidents: a strip for each broker, and the incidents in words.

/** @import { Incident, State, Status } from "./types.js" */
import { button, detail, h } from "./dom.js";
import { clock, duration, facts, list, say, serviceName, term, when } from "./words.js";

const DAY_MS = 86_400_000;
const QUARTER_HOUR_MS = 900_000;
/** In per cent of the day, so that a blip can be seen. */
const THINNEST = 0.6;
/** How many of those that are over are listed, until all are asked for. */
const ENDED_LISTED = 5;

/**
 * @param {Status} status
 * @param {State} state
 */
export function timeline(status, { history, choices }) {
  const now = Date.parse(status.now);
  const known = history.incidents ?? [];
  const lasting = known.filter(({ ended_at }) => !ended_at);
  const ended = known.filter(({ ended_at }) => ended_at && Date.parse(ended_at) > now - DAY_MS);
  const hidden = choices.allIncidents ? 0 : Math.max(0, ended.length - ENDED_LISTED);
  const listed = [...lasting, ...ended.slice(0, ended.length - hidden)];

  const strips = Object.keys(status.brokers).flatMap((name) => {
    const own = [...ended, ...lasting].filter((incident) => incident.brokers.includes(name));
    const label = say(`${name}: ${own.length} incidents`, `${name}：障害${own.length}件`);
    const watched = history.uptime?.[name]?.watched ?? [{ from: status.started_at, to: null }];
    const bars = [
      ...watched.map(({ from, to }) => bar("good", from, to, now)),
      ...own.map((one) => bar(tone(one), one.started_at, one.ended_at, now)),
    ];
    return [h("span.name", {}, name), h("svg.strip", { role: "img", "aria-label": label }, bars)];
  });
  const none = history.incidents
    ? say("No incidents.", "障害はありません。")
    : say("The incidents have not been read.", "障害の履歴は未取得です。");
  const more = say(`Show ${hidden} more`, `ほか${hidden}件を表示`);
  return h(
    "div.card",
    {},
    h("div.strips", {}, strips, h("span"), axis(now)),
    legend(),
    h(
      "ul.rows",
      {},
      listed.map((incident) => row(incident, now)),
      !listed.length && h("li.quiet", {}, none),
      hidden > 0 && h("li", {}, button(more, "all-incidents", {}, ".plain")),
    ),
  );
}

/**
 * How far along the strip a time is, in per cent.
 * @param {number} time
 * @param {number} now
 */
const place = (time, now) => Math.max(0, 100 - ((now - time) / DAY_MS) * 100);

/**
 * @param {string} tone
 * @param {string} from
 * @param {?string} to
 * @param {number} now
 */
function bar(tone, from, to, now) {
  const end = place(to ? Date.parse(to) : now, now);
  const x = Math.min(place(Date.parse(from), now), 100 - THINNEST);
  const width = Math.max(end - x, THINNEST);
  return end > 0 && h(`rect.${tone}`, { x: `${x}%`, width: `${width}%`, height: "100%" });
}

/** @param {number} now */
function axis(now) {
  // Some zones are off the hour by a quarter or a half.
  const last = now - (now % QUARTER_HOUR_MS);
  // A label nearer to either end would be cut off, or run into "now", on a small phone.
  const fits = (/** @type {number} */ time) => place(time, now) > 11 && place(time, now) < 74;
  const ticks = Array.from({ length: 96 }, (_, back) => last - back * QUARTER_HOUR_MS)
    .filter((time) => fits(time) && /^(00|06|12|18):00$/.test(clock(time)))
    .map((time) =>
      h("text", { x: `${place(time, now)}%`, y: "12", "text-anchor": "middle" }, clock(time)),
    );
  const present = h("text", { x: "100%", y: "12", "text-anchor": "end" }, say("now", "現在"));
  return h("svg.axis", { "aria-hidden": "true" }, ticks, present);
}

function legend() {
  const meanings = [
    ["good", say("working", "正常")],
    ["bad", say("outage", "障害")],
    ["warn", say("brief failure, no alert", "一時的な失敗（通知なし）")],
    ["calm", say("maintenance", "メンテナンス")],
    ["idle", say("not watched", "未監視")],
  ];
  return h(
    "p.legend.quiet",
    {},
    meanings.map(([tone, meaning]) => h(`span.dot.${tone}`, {}, meaning)),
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
function period({ started_at, ended_at, down_seconds }, now) {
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
  const names = [...services.named, ...(services.unnamed ? [serviceName(null)] : [])];
  /** @type {[number, string][]} */
  const counts = [
    [trades.entries_refused, say("Entries refused", "新規注文の拒否")],
    [trades.exits_failed, say("Exits failed", "決済の失敗")],
    [trades.orders_unknown, say("Orders unknown", "結果不明の注文")],
  ];
  const harm = counts.filter(([count]) => count).map(([count, what]) => `${what}: ${count}`);
  const reach = `${say("Services", "サービス")} ${names.length}/${services.known}: ${list(names)}`;
  const title = facts([
    list(incident.brokers),
    incident.endpoint && term(incident.endpoint).replace(/ feed$/, say(" feed", " の配信")),
    term(failure.cause),
  ]);
  return h(
    "li",
    {},
    h(
      "div.line",
      {},
      h(`strong.dot.${tone(incident)}`, {}, title),
      h("span.quiet", {}, period(incident, now)),
    ),
    detail(failure.error),
    detail(facts([names.length > 0 && reach, ...harm])),
  );
}
