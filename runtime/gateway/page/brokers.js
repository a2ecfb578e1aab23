// How each broker is now, and how it has been over 30 days.

/** @import { Broker, Feed, Uptime } from "./types.js" */
import { button, detail, h, pill } from "./dom.js";
import { duration, list, say, serviceName, term } from "./words.js";

/**
 * Whether a halt would stop anything there. Offering one that does not is a false comfort.
 * @param {Broker} broker
 */
export const canBeHalted = ({ mode, plain_api }) => mode === "guard" && !plain_api;

/**
 * @param {string} name
 * @param {Broker} broker
 * @param {Uptime} [uptime]
 */
export function brokerRow(name, broker, uptime) {
  const { halted, reason, fallback, plain_api } = broker;
  const errors = broker.lanes.flatMap(({ lane, error }) =>
    error && !reason?.includes(error) ? [plain_api ? error : `${term(lane)}: ${error}`] : [],
  );
  const notes = [
    reason,
    ...errors,
    ...broker.broken_endpoints.map(({ endpoint, error }) => `${term(endpoint)}: ${error}`),
    fallback && say(`Quotes come from ${fallback}.`, `価格は ${fallback} から取得しています。`),
  ];
  return h(
    "li.broker",
    {},
    h("h3", {}, name, " ", verdict(broker), " ", environment(broker)),
    h("dl.lanes", {}, !plain_api && broker.lanes.map(lane)),
    halted
      ? button(say("Resume", "再開"), "resume", { name }, ".primary")
      : canBeHalted(broker) && button(say("Halt", "停止"), "halt", { name }),
    notes.map((note) => note && h("div.reason", {}, detail(note))),
    broker.feeds.map((it) => it.state !== "idle" && feed(it, broker.mode === "guard")),
    uptime && detail(record(uptime)),
  );
}

/**
 * @param {Feed} feed
 * @param {boolean} pauses Whether its listeners' entries are paused while it is down.
 */
function feed({ name, carries, state, error, listeners }, pauses) {
  const contents = {
    prices: say("Live prices", "リアルタイム価格"),
    orders: say("Order updates", "注文・約定の通知"),
    news: say("News", "ニュース"),
  }[carries];
  const [tone, word] = {
    idle: ["idle", say("not in use", "未使用")],
    connecting: ["warn", say("connecting", "接続中")],
    live: ["good", say("working", "正常")],
    bridging: ["warn", say("reconnecting", "再接続中")],
    down: ["bad", say("down", "停止中")],
  }[state];
  const names = list(listeners.map(serviceName));
  const audience =
    state === "down" && pauses
      ? say(`Entries are paused for ${names}.`, `${names} の新規注文を停止中。`)
      : say(`Listening: ${names}`, `受信：${names}`);
  const title = say(`${contents} (${name}): ${word}`, `${contents}（${name}）：${word}`);
  return h(
    state === "down" ? "div.feed.reason" : "div.feed",
    {},
    h(`div.dot.${tone}`, {}, title),
    detail(error),
    detail(names && audience),
  );
}

/** @param {Broker} broker */
function environment({ environment }) {
  if (!environment) return null;
  return pill("calm", environment === "live" ? say("Live", "本番口座") : say("Paper", "デモ口座"));
}

/** @param {Broker} broker */
function verdict(broker) {
  if (broker.mode === "observe") return pill("calm", say("Observing only", "監視のみ"));
  if (broker.plain_api && broker.lanes.some(({ circuit }) => circuit !== "closed")) {
    return pill("bad", say("Down", "障害中"));
  }
  if (broker.plain_api) {
    return broker.class
      ? pill("warn", say("Failing", "一部失敗中"))
      : pill("good", say("Working", "正常"));
  }
  if (broker.halted) return pill("warn", say("Halted", "手動停止中"));
  if (broker.entries === "blocked") return pill("bad", say("Entries paused", "新規注文を停止中"));
  if (broker.feeds.some(({ state }) => state === "down")) {
    return pill("bad", say("Some entries paused", "一部の新規注文を停止中"));
  }
  return pill(broker.class ? "warn" : "good", say("Can trade", "取引可能"));
}

/** @param {Broker["lanes"][number]} lane */
function lane({ lane, circuit, error, untested }) {
  let state = circuit;
  if (circuit === "closed" && untested) state = "untested";
  if (circuit === "closed" && error) state = "failing";
  const tone = { closed: "good", open: "bad", untested: "idle" }[state] ?? "warn";
  return h("div", {}, h("dt", {}, term(lane)), h(`dd.dot.${tone}`, {}, term(state)));
}

/** @param {Uptime} uptime */
function record({ watched_seconds, down_seconds, incidents }) {
  if (!watched_seconds) return null;
  // It is rounded down, so that no outage reads as 100%.
  const percent = Math.floor((1 - down_seconds / watched_seconds) * 10_000) / 100;
  const watched = duration(watched_seconds);
  const share = say(
    `Last 30 days: up ${percent}% of the ${watched} that mamori watched.`,
    `過去30日の稼働率 ${percent}%（監視していた${watched}のうち）。`,
  );
  if (!incidents) return share;
  const down = duration(down_seconds);
  const count = incidents === 1 ? "1 incident" : `${incidents} incidents`;
  return share + say(` Down for ${down} in ${count}.`, `障害${incidents}件、計${down}。`);
}
