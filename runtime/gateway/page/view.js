// The whole page, as a function of what the daemon last said.

/** @import { Child } from "./dom.js" */
/** @import { Notifier, State, Status } from "./types.js" */
import { brokerRow, canBeHalted } from "./brokers.js";
import { button, detail, h, prose, rows } from "./dom.js";
import { headline, messages } from "./headline.js";
import { jobRow } from "./jobs.js";
import { recentOrders, unresolvedOrders } from "./orders.js";
import { positionsAt } from "./positions.js";
import { serviceRow } from "./services.js";
import { timeline } from "./timeline.js";
import { duration, exactly, facts, say, term, zone } from "./words.js";

/** @param {State} state */
export function page(state) {
  const { connection, status } = state;
  const isLive = connection === "live";
  const otherLanguage = button(say("日本語", "English"), "language", {}, ".plain");
  otherLanguage.setAttribute("lang", say("ja", "en"));
  return h(
    "div",
    { id: "page" },
    h(
      "header",
      {},
      h("span.brand", {}, h("img", { src: "page/icon.svg", alt: "" }), "mamori"),
      status && isLive && h("span.quiet", {}, exactly(Date.parse(status.now))),
      otherLanguage,
    ),
    h("nav", {}, status && isLive && shortcuts(status)),
    headline(messages(state)),
    status && h("main", isLive ? {} : { inert: "" }, sections(status, state)),
    status && footer(status),
  );
}

/**
 * In an emergency the headline and the lists grow, so these two stay above them.
 * @param {Status} status
 */
function shortcuts({ attention, brokers }) {
  const accounts = Object.values(brokers).filter((broker) => !broker.plain_api);
  if (accounts.length === 0 || !attention.some(({ urgent }) => urgent)) return null;
  return h(
    "div.line",
    {},
    h("a", { href: "#positions" }, say("Go to positions", "ポジションを見る")),
    accounts.some((broker) => canBeHalted(broker) && !broker.halted) &&
      button(say("Halt entries", "新規注文を停止"), "halt"),
  );
}

/**
 * A part of the page. One with no body is hidden, and keeps its place for when it has one.
 * @param {string} id
 * @param {string} title
 * @param {Child} body
 * @param {Child} [tool]
 */
const section = (id, title, body, tool) =>
  h(
    "section",
    body ? { id } : { id, hidden: "" },
    h("div.line", {}, h("h2", {}, title), tool),
    body,
  );

/**
 * @param {Status} status
 * @param {State} state
 */
function sections(status, state) {
  const { history, choices } = state;
  const now = Date.parse(status.now);
  const brokers = Object.entries(status.brokers);
  const accounts = brokers.filter(([, broker]) => !broker.plain_api);
  const haltable = Object.values(status.brokers).filter(canBeHalted);
  const haltAll = haltable.every((broker) => broker.halted)
    ? button(say("Resume all", "すべて再開"), "resume")
    : button(say("Halt all", "すべて停止"), "halt");
  const orderFilter = choices.onlyFailedOrders
    ? say("Show all", "すべて表示")
    : say("Only refused or failed", "拒否・失敗のみ");
  const noNotifier = say(
    "None is configured, so nobody is told of an outage.",
    "通知先が未設定のため、障害は誰にも通知されません。",
  );
  return [
    section(
      "unresolved",
      say("Unresolved orders", "未解決の注文"),
      unresolvedOrders(status.unresolved, choices, now),
    ),
    section(
      "journal",
      say("The order record cannot be saved", "注文の記録を保存できません"),
      status.journal_error && h("p.card", {}, prose(status.journal_error)),
    ),
    section(
      "positions",
      say("Positions", "ポジション"),
      rows(accounts.map(([name, broker]) => positionsAt(name, broker, choices, now))),
    ),
    section(
      "brokers",
      say("Brokers", "証券会社"),
      rows(brokers.map(([name, broker]) => brokerRow(name, broker, history.uptime?.[name]))),
      haltable.length > 1 && haltAll,
    ),
    section(
      "services",
      say("Services", "サービス"),
      rows(status.services.map((service) => serviceRow(service, haltable.length > 0, now))),
    ),
    section(
      "orders",
      say("Recent orders", "最近の注文"),
      recentOrders(history.orders, choices, now),
      button(orderFilter, "filter-orders"),
    ),
    section("incidents", say("Last 24 hours", "過去24時間"), timeline(status, state)),
    section(
      "jobs",
      say("Jobs", "ジョブ"),
      rows(status.jobs.map((job) => jobRow(job, job.name === choices.openJob, history.runs, now))),
    ),
    section(
      "notifiers",
      say("Notifiers", "通知先"),
      rows(status.notifiers.map(notifierRow)) || h("p.card.quiet", {}, noNotifier),
    ),
  ];
}

/** @param {Notifier} notifier */
function notifierRow({ name, state, waiting, error }) {
  const tone = { working: "good", failing: "warn", dead: "bad" }[state];
  const queue = waiting > 0 && say(`${waiting} waiting`, `送信待ち${waiting}件`);
  return h(
    "li",
    {},
    h(
      "div.line",
      {},
      h("strong", {}, name),
      h(`span.dot.${tone}`, {}, facts([term(state), queue])),
    ),
    detail(error),
  );
}

/** @param {Status} status */
function footer({ version, now, started_at }) {
  const up = duration((Date.parse(now) - Date.parse(started_at)) / 1000);
  const about = facts([
    `mamori ${version}`,
    say(`up ${up}`, `稼働 ${up}`),
    say(`times in ${zone()}`, `時刻は ${zone()}`),
  ]);
  return h(
    "footer.quiet",
    {},
    h("p", {}, about),
    button(say("Log out", "ログアウト"), "log-out", {}, ".plain"),
  );
}
