// Settling many orders at once. Each dialog acts on those that it lists, and on none that come later.

/** @import { OpenExit, Order } from "./types.js" */
import { Refused, call } from "./api.js";
import { Warning, ask, choice, explain } from "./dialogs.js";
import { h } from "./dom.js";
import { describe, describeExit } from "./orders.js";
import { facts, say } from "./words.js";

/** The daemon's answer for an order that has been settled meanwhile. */
const SETTLED = 409;

/** @param {string[]} lines */
const listed = (lines) =>
  h(
    "ul.many",
    { tabindex: "0" },
    lines.map((line) => h("li", {}, line)),
  );

/** @param {Order[]} orders */
const listedOrders = (orders) => listed(orders.map((it) => facts([it.broker, describe(it)])));

/**
 * Makes the action of a dialog. After a failure, it goes on from where it stopped.
 * @param {{id: string}[]} items
 * @param {"resolve" | "release"} verb
 */
function forAll(items, verb) {
  let [next, settled] = [0, 0];
  /** @param {object} body */
  return async (body) => {
    for (; next < items.length; next++) {
      try {
        await call(`journal/${encodeURIComponent(items[next].id)}/${verb}`, body);
      } catch (error) {
        if (!(error instanceof Refused && error.status === SETTLED)) {
          const all = items.length;
          const done = say(`${next} of ${all} are done.`, `${all}件中${next}件は完了しました。`);
          throw new Warning(`${done} ${explain(error, "")}`);
        }
        settled++;
      }
    }
    // The search may have found the opposite of what the person has just said.
    if (settled > 0 && verb === "resolve") {
      throw new Warning(
        say(
          `Done, except for ${settled} that had been settled meanwhile. See Recent orders for how.`,
          `登録しました。ただし${settled}件はすでに解決していたため、変更していません。結果は「最近の注文」で確認してください。`,
        ),
      );
    }
  };
}

/** @param {Order[]} orders */
export function resolveAll(orders) {
  const advice = say(
    "Look for each on the broker's own site or app first, among filled orders too. A bot may send again any that you mark as not placed. If they differ, resolve the exceptions one by one first.",
    "先に証券会社のサイトやアプリで、約定済みの注文も含めてすべて確認してください。未発注と登録した注文は、ボットが再び出せるようになります。結果が異なる注文は、先に1件ずつ登録してください。",
  );
  const resolve = forAll(orders, "resolve");
  return ask(
    {
      title: say(`Resolve ${orders.length} orders?`, `${orders.length}件の結果を登録しますか？`),
      fields: [
        listedOrders(orders),
        h("p", {}, advice),
        choice("yes", say("The broker has all of them", "すべて証券会社にあった")),
        choice("no", say("The broker has none of them", "どれも証券会社になかった")),
      ],
      verb: say("Resolve all", "まとめて登録"),
    },
    (field) => resolve({ placed: field("placed") === "yes" }),
  );
}

/** @param {Order[]} orders */
export function releaseAll(orders) {
  const effect = say(
    "The broker has these orders, but their bots never got the answers. Make sure that the bots know of them first: a retry is then sent as a new order. Nothing is cancelled.",
    "これらの注文は証券会社で受付済みですが、ボットは応答を受け取っていません。解除後は再送も新しい注文として送信するため、先にボットが把握しているか確認してください。注文は取り消されません。",
  );
  const release = forAll(orders, "release");
  return ask(
    {
      title: say(`Release ${orders.length} orders?`, `${orders.length}件を解除しますか？`),
      fields: [listedOrders(orders), h("p", {}, effect)],
      verb: say("Release all", "まとめて解除"),
    },
    () => release({}),
  );
}

/** @param {OpenExit[]} exits */
export function dismissAll(exits) {
  const effect = say(
    "Do this once you have dealt with every one of these positions at the broker. It takes the warnings off this page, and nothing is sent or cancelled.",
    "証券会社ですべてのポジションに対応してから操作してください。このページの警告を消すだけで、注文の送信や取消は行いません。",
  );
  const release = forAll(exits, "release");
  return ask(
    {
      title: say(`Dismiss ${exits.length} warnings?`, `${exits.length}件を確認済みにしますか？`),
      fields: [listed(exits.map(describeExit)), h("p", {}, effect)],
      verb: say("Dismiss all", "すべて確認済み"),
    },
    () => release({}),
  );
}
