// The bots: when each was last seen, what it has sent, and a halt of one.

/** @import { Service } from "./types.js" */
import { button, detail, h, pill } from "./dom.js";
import { duration, facts, list, say, serviceName } from "./words.js";

/** @type {Record<string, [string, string]>} */
const CONCERNS = {
  silent: ["silent", "応答なし"],
  limited: ["over its limit", "上限を超過"],
  burst: ["burst of entries", "新規注文が急増"],
  refused: ["orders refused", "注文が拒否され続けています"],
  "went-short": ["went short", "売り建てに転換"],
};

/**
 * @param {Service} service
 * @param {boolean} canHalt Whether any broker would refuse its entries.
 * @param {number} now
 */
export function serviceRow(service, canHalt, now) {
  const { name, last_seen, last_hour, halted, concerns, could_bypass } = service;
  const ago = last_seen && duration((now - Date.parse(last_seen)) / 1000);
  const seen = ago
    ? say(`Last call ${ago} ago`, `最終アクセス ${ago}前`)
    : say("No call since mamori started", "mamori の起動後、アクセスなし");
  const { calls, entries, exits, refusals } = last_hour;
  const counts = say(
    `last hour: calls ${calls}, entries ${entries}, exits ${exits}, refused ${refusals}`,
    `直近1時間：呼び出し${calls}、新規${entries}、決済${exits}、拒否${refusals}`,
  );
  const haltedAt = list(Object.keys(halted));
  const reasons = list([...new Set(Object.values(halted))]);
  const kinds = new Set(concerns.map(({ kind }) => kind));
  return h(
    "li.line.with-button",
    {},
    h(
      "div",
      {},
      h("strong", {}, serviceName(name)),
      " ",
      haltedAt && pill("warn", say("Halted", "手動停止中")),
      [...kinds].map((kind) => pill("bad", CONCERNS[kind] ? say(...CONCERNS[kind]) : kind)),
      detail(facts([seen, counts])),
      detail(
        could_bypass &&
          say(
            "It has a real key of its own, so it could bypass mamori",
            "本物のキーを自分で持っているため、mamori を通さずに発注できます",
          ),
      ),
      detail(
        haltedAt && say(`Halted at ${haltedAt}: ${reasons}`, `${haltedAt} で停止中：${reasons}`),
      ),
    ),
    name !== null &&
      (haltedAt
        ? button(say("Resume", "再開"), "resume-service", { name }, ".primary")
        : canHalt && button(say("Halt", "停止"), "halt-service", { name })),
  );
}
