// What is held, as last known, and whether it has a stop at the broker.

/** @import { Broker, Holding, OpenExit } from "./types.js" */
import { button, detail, h, pill } from "./dom.js";
import { describeExit, exitPill } from "./orders.js";
import { exactly, facts, list, say, when } from "./words.js";

/**
 * One broker's positions. The daemon puts the least protected first.
 * @param {string} name
 * @param {Broker} broker
 * @param {number} now
 */
export function positionsAt(name, { holdings, open_exits }, now) {
  const time = holdings && when(Date.parse(holdings.at), now, exactly);
  const age = facts([
    holdings?.positions.length === 0 && say("nothing held", "ポジションなし"),
    time ? say(`as of ${time}`, `${time}時点`) : say("not known: not read yet", "不明（未取得）"),
    holdings?.orders_since && say("orders have gone out since", "その後に注文あり"),
  ]);
  return h(
    "li",
    {},
    h("div.line", {}, h("h3", {}, name), h("span.quiet", {}, age)),
    holdings?.positions.map(position),
    open_exits.map((exit) => openExit(exit, now)),
  );
}

/**
 * @param {OpenExit} exit
 * @param {number} now
 */
function openExit(exit, now) {
  return h(
    "div.line.with-button.open-exit",
    {},
    h(
      "div",
      {},
      h("strong", {}, describeExit(exit)),
      " ",
      exitPill(exit.state, exit.stop),
      detail(facts([when(Date.parse(exit.since), now, exactly), exit.service])),
    ),
    button(say("Dismiss", "確認済み"), "dismiss-exit", { name: exit.id }),
  );
}

/** @param {Holding} holding */
function position(holding) {
  const { symbol, account, quantity } = holding;
  const size = quantity.replace("-", "");
  const held = quantity.startsWith("-")
    ? say(`short ${size}`, `ショート ${size}`)
    : say(`long ${size}`, `ロング ${size}`);
  return h(
    "div.position",
    {},
    h("span", {}, h("strong", {}, symbol), " ", facts([held, account])),
    stop(holding, size),
  );
}

/**
 * @param {Holding} holding
 * @param {string} size
 */
function stop({ stop, covered, stop_prices }, size) {
  const prices = list(stop_prices);
  const resting = say(prices ? `stop at ${prices}` : "has a stop", `逆指値 ${prices || "あり"}`);
  switch (stop) {
    case "covered":
      return pill("good", resting);
    case "partial":
      return pill(
        "warn",
        say(
          `${resting} for only ${covered} of ${size}`,
          `${resting}（${size}のうち${covered}のみ）`,
        ),
      );
    case "none":
      return pill("bad", say("no stop at the broker", "証券会社に逆指値なし"));
    default:
      return pill("calm", say("stop not known", "逆指値の有無は不明"));
  }
}
