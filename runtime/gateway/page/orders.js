// Orders: those that wait for a person, and the latest with the reason for each refusal.

/** @import { Choices, OpenExit, Order, Terms } from "./types.js" */
import { button, detail, h, pill, rows } from "./dom.js";
import { fold } from "./fold.js";
import { exactly, facts, language, list, quoted, say, term, when } from "./words.js";

/** The most that the daemon lists in one answer. */
export const MOST_ORDERS = 1000;
const FEW_UNRESOLVED = 3;

/** @param {Order} order */
export const canBeResolved = ({ state }) => state === "unknown" || state === "lapsed";

/** @param {Order} order */
export const isPlacedAndOwed = ({ state, owed }) => state === "accepted" && Boolean(owed);

/**
 * An order in a few words: `Buy 10 AAPL, limit 190`.
 * @param {Order} order
 */
export function describe(order) {
  const { action, targets, symbols } = order;
  const terms = describeTerms(order);
  if (action === "place") return terms || term(action);
  const target = say(`order ${list(targets)}`, `注文 ${list(targets)} `);
  const all = say("all orders", "すべての注文");
  const verb = {
    cancel: say(
      `Cancel ${targets.length ? target : all}`,
      `${targets.length ? target : all}の取消`,
    ),
    amend: targets.length ? say(`Amend ${target}`, `${target}の訂正`) : term(action),
  }[action];
  return [verb ?? term(action), terms || list(symbols)].filter(Boolean).join(say(": ", "："));
}

/** @param {Terms} terms */
function describeTerms({ side, quantity, other_size, symbol, whole_position, ...pricing }) {
  const what = symbol ?? (whole_position && say("all positions", "全ポジション"));
  const verb = side ? term(side) : whole_position && say("Close", "決済");
  const size = quantity ?? other_size;
  const words = language() === "ja" ? [what, size, verb] : [verb, size, what];
  return list([words.filter(Boolean).join(" "), ...describePrice(pricing)].filter(Boolean));
}

/** @param {Pick<Terms, "type" | "price" | "trigger">} terms */
function describePrice({ type, price, trigger }) {
  if (type === "market") return [say("market", "成行")];
  const limit = say("limit", "指値");
  if (type === "limit") return [`${limit} ${price ?? ""}`.trim()];
  if (type !== "stop") return price ? [say(`price ${price}`, `価格 ${price}`)] : [];
  const stop = `${say("stop", "逆指値")} ${trigger ?? price ?? ""}`.trim();
  return trigger && price && price !== trigger ? [stop, `${limit} ${price}`] : [stop];
}

/**
 * All that helps to find an order on the broker's own site.
 * @param {Order} order
 */
export function identifiers({ target, account, positions, order_id, client_id }) {
  const original = target && describeTerms(target);
  const held = list(positions);
  return [
    original && say(`That order: ${original}`, `対象の注文：${original}`),
    facts([
      account && say(`Account ${account}`, `口座 ${account}`),
      held && say(`Position ${held}`, `建玉 ${held}`),
      order_id && say(`Order id ${order_id}`, `注文番号 ${order_id}`),
      client_id && say(`Client id ${client_id}`, `クライアント注文ID ${client_id}`),
    ]),
  ].map(detail);
}

/**
 * Where it went, who sent it, and when.
 * @param {Order} order
 * @param {number} now
 */
function origin({ broker, service, action, exit, at }, now) {
  const purpose = exit ? say("exit", "決済") : say("entry", "新規");
  return facts([
    when(Date.parse(at), now, exactly),
    broker,
    service,
    action === "place" && purpose,
  ]);
}

/**
 * @param {Order[]} orders
 * @param {Choices} choices
 * @param {number} now
 */
export function unresolvedOrders(orders, choices, now) {
  const { shown, toggle } = fold("unresolved", orders, FEW_UNRESOLVED, choices);
  const tools = [
    toggle,
    orders.filter(canBeResolved).length > 1 &&
      button(say("Resolve all", "まとめて登録"), "resolve-all"),
    orders.filter(isPlacedAndOwed).length > 1 &&
      button(say("Release all", "まとめて解除"), "release-all"),
  ];
  const cards = shown.map((order) => unresolvedOrder(order, now));
  return rows(tools.some(Boolean) ? [...cards, h("li.line", {}, tools)] : cards);
}

/**
 * @param {Order} order
 * @param {number} now
 */
function unresolvedOrder(order, now) {
  const inDoubt = order.state !== "accepted";
  const state = inDoubt
    ? statePill(order)
    : pill("warn", say("placed, bot not told", "受付済み・ボットに未達"));
  const name = { name: order.id };
  return h(
    "li.line",
    {},
    h(
      "div",
      {},
      h("h3", {}, describe(order), " ", state),
      detail(origin(order, now)),
      identifiers(order),
      detail(order.reason),
      order.owed && h("p.note", {}, blocking(order, order.owed, now)),
    ),
    h(
      "span.actions",
      {},
      inDoubt && button(say("Resolve", "結果を登録"), "resolve", name, ".primary"),
      order.owed && button(say("Release", "解除"), "release", name, inDoubt ? "" : ".primary"),
    ),
  );
}

/**
 * Whom an order holds up while its bot lacks the answer, and until when.
 * @param {Order} order
 * @param {NonNullable<Order["owed"]>} owed
 * @param {number} now
 */
function blocking({ service }, { until, blocks }, now) {
  const whom = service
    ? say(`${quoted([service])} and unnamed bots`, `${quoted([service])}と名前のないボット`)
    : say("any bot", "すべてのボット");
  const end = until
    ? when(Date.parse(until), now, exactly)
    : say("its outcome is known", "結果が分かる");
  return blocks
    ? say(
        `Blocks other entries on this symbol and side from ${whom} until ${end}.`,
        `${end}まで、${whom}からの同じ銘柄・売買方向の新規注文を拒否します。`,
      )
    : say(
        `Blocks nothing. The same order from ${whom} is answered with this one until ${end}.`,
        `他の注文は止めません。${end}まで、${whom}からの同じ注文にはこの注文の結果を返します。`,
      );
}

/** @param {OpenExit} exit */
export function describeExit({ stop, trigger, side, quantity, symbol, state }) {
  const terms = [side && term(side), quantity, symbol].filter(Boolean).join(" ");
  const what = terms || (!stop && say("all positions", "全ポジション"));
  if (state === "not-cancelled") return facts([say("Cancel", "取消"), what]);
  const named = trigger ? say(`Stop at ${trigger}`, `逆指値 ${trigger}`) : say("Stop", "逆指値");
  return facts([stop ? named : say("Exit", "決済"), what]);
}

/**
 * @param {string} state What became of an exit after the broker accepted it.
 * @param {boolean} isStop
 */
export function exitPill(state, isStop) {
  if (isStop && state === "unfilled") {
    return pill("bad", say("cancelled or expired at the broker", "証券会社で取消または失効"));
  }
  /** @type {Record<string, [string, string]>} */
  const states = {
    following: ["calm", say("accepted, not yet filled", "受付済み・約定は未確認")],
    filled: ["good", say("filled", "約定")],
    resting: ["good", say("resting at the broker", "証券会社で待機中")],
    withdrawn: ["calm", say("cancelled or replaced", "取消または訂正済み")],
    rejected: ["bad", say("rejected after it was accepted", "受付後に拒否")],
    unfilled: ["bad", say("ended before it filled", "約定しきらずに終了")],
    stuck: ["bad", say("stuck at the broker", "証券会社で滞留")],
    queued: ["bad", say("queued for the next session", "次の取引時間まで待機")],
    unlisted: ["bad", say("not in the broker's list", "注文一覧で確認できず")],
    "not-moved": ["bad", say("not changed; the old order stands", "訂正されず、元の注文のまま")],
    "not-cancelled": [
      "bad",
      say("not cancelled; it may still fill", "取り消されず、約定のおそれあり"),
    ],
    gone: ["bad", say("not changed; the old order has ended", "訂正されず、元の注文も終了")],
    failed: ["bad", say("not placed", "発注失敗")],
  };
  return pill(...(states[state] ?? ["calm", state]));
}

/** @param {Order} order */
function statePill({ state, followed, type }) {
  if (state === "accepted" && followed) return exitPill(followed, type === "stop");
  /** @type {Record<string, [string, string]>} */
  const states = {
    sending: ["calm", say("on its way", "送信中")],
    accepted: ["good", say("accepted", "受付済み")],
    refused: ["warn", say("refused by mamori", "mamori が拒否")],
    rejected: ["bad", say("rejected by the broker", "証券会社が拒否")],
    failed: ["bad", say("not placed", "発注失敗")],
    unknown: ["bad", say("may be live", "発注済みの可能性あり")],
    lapsed: ["warn", say("not found at the broker", "証券会社で見つからず")],
    "not-placed": ["warn", say("marked as not placed", "未発注と登録済み")],
    repeated: ["calm", say("a retry, sent only once", "再送（発注は1回のみ）")],
  };
  return pill(...(states[state] ?? ["calm", state]));
}

/**
 * @param {Order[] | null | undefined} orders
 * @param {Choices} choices
 * @param {number} now
 */
export function recentOrders(orders, { orderLimit }, now) {
  /** @type {(order: Order) => Element} */
  const row = (order) =>
    h(
      "li",
      {},
      h("strong", {}, describe(order)),
      " ",
      statePill(order),
      detail(facts([origin(order, now), order.order_id])),
      order.reason && h("div.reason", {}, detail(order.reason)),
    );
  const unreadable = say("The orders cannot be read just now.", "現在、注文履歴を読み込めません。");
  const mayBeMore = orders?.length === orderLimit && orderLimit < MOST_ORDERS;
  return h(
    "ul.card.rows",
    {},
    orders?.map(row),
    orders === undefined && h("li.quiet", {}, "…"),
    orders === null && h("li.quiet", {}, unreadable),
    orders?.length === 0 && h("li.quiet", {}, say("None.", "ありません。")),
    mayBeMore && h("li", {}, button(say("Show more", "さらに表示"), "more-orders", {}, ".plain")),
  );
}
