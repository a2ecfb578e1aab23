// What is held, as last known, and whether it has a stop at the broker.

/** @import { Broker, Choices, Holding, OpenExit } from "./types.js" */
import { button, detail, h, pill } from "./dom.js";
import { fold } from "./fold.js";
import { describeExit, exitPill } from "./orders.js";
import { exactly, facts, list, say, when } from "./words.js";

const FEW_POSITIONS = 8;
const FEW_EXITS = 3;

/**
 * One broker's positions. The daemon puts the least protected first.
 * @param {string} name
 * @param {Broker} broker
 * @param {Choices} choices
 * @param {number} now
 */
export function positionsAt(name, { holdings, open_exits }, choices, now) {
  const positions = holdings?.positions ?? [];
  const held = fold(`positions ${name}`, positions, FEW_POSITIONS, choices);
  const exits = fold(`exits ${name}`, open_exits, FEW_EXITS, choices);
  const hidden = positions.slice(held.shown.length);
  const bare = hidden.filter(({ stop }) => stop === "none" || stop === "partial").length;
  const warning = say(`${bare} of them not covered by a stop`, `うち${bare}件は逆指値が不足`);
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
    held.shown.map(position),
    held.toggle && h("div.line", {}, held.toggle, bare > 0 && pill("bad", warning)),
    exits.shown.map((exit) => openExit(exit, now)),
    open_exits.length > 1 &&
      h(
        "div.line.list-tools",
        {},
        exits.toggle,
        button(say("Dismiss all", "すべて確認済み"), "dismiss-all", { name }),
      ),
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
