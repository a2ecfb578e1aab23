// The things that a person can do from the page. Each that changes anything asks first.

/** @import { Child } from "./dom.js" */
/** @import { OpenExit, Order, Status } from "./types.js" */
import { Refused, call, logOut } from "./api.js";
import { detail, h, prose } from "./dom.js";
import { describe, describeExit, identifiers } from "./orders.js";
import { exactly, quoted, say, when } from "./words.js";

/** How much of the end of a run's output is shown. A phone is slow to lay out more. */
const OUTPUT_SHOWN = 50_000;

/** It was done, but there is something that the person must know. */
export class Warning extends Error {}

/**
 * Shows a dialog until it is closed.
 * @param {string} title
 * @param {Child[]} content
 * @param {Child} [confirm] The button that submits its form.
 */
function open(title, content, confirm) {
  const close = h("button", { type: "button" }, say("Close", "閉じる"));
  const form = document.createElement("form");
  form.append(
    h("h2", { id: "question" }, title),
    h("div.fields", {}, content),
    h("div.buttons", {}, close, confirm),
  );
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  dialog.append(form);
  close.addEventListener("click", () => dialog.close());
  dialog.showModal();
  /** @type {Promise<void>} */
  const closed = new Promise((done) =>
    dialog.addEventListener("close", () => done(dialog.remove())),
  );
  return { dialog, form, closed };
}

/**
 * Shows a form until `act` succeeds or the person gives up.
 * @param {object} question
 * @param {string} question.title
 * @param {Child[]} question.fields
 * @param {string} question.verb
 * @param {string} [question.notDone] What to say if the daemon refuses.
 * @param {(field: (name: string) => string | undefined) => Promise<void>} act
 */
export function ask({ title, fields, verb, notDone }, act) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h("button.primary", {}, verb);
  const { dialog, form, closed } = open(title, [...fields, problem], confirm);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.toggleAttribute("disabled", true);
    try {
      await act((name) => new FormData(form).get(name)?.toString().trim() || undefined);
      dialog.close();
    } catch (error) {
      problem.replaceChildren(...prose(explain(error, notDone)));
      confirm.toggleAttribute("disabled", false);
    }
  });
  return closed;
}

/**
 * What a failed action has left done, and why it failed.
 * @param {unknown} error
 * @param {string} notDone
 */
export function explain(error, notDone = say("Nothing was changed.", "何も変更していません。")) {
  if (error instanceof Warning) return error.message;
  if (!(error instanceof Refused)) {
    return say(
      "mamori did not answer, so this may not have been done. Try again: doing it twice is safe.",
      "mamori が応答しないため、反映されていない可能性があります。もう一度お試しください。2回実行しても問題ありません。",
    );
  }
  const why = {
    401: say("This login has ended.", "ログインが切れています。"),
    409: say("This order has been settled meanwhile.", "この注文はすでに解決しています。"),
  }[error.status];
  return `${notDone} ${why ?? error.message}`;
}

/** @typedef {{broker?: string, service?: string}} Scope With neither, it is every broker. */

/**
 * @param {"halt" | "resume"} path
 * @param {Scope & {reason?: string}} body
 */
async function steer(path, body) {
  const { unsaved } = await call(path, body);
  if (unsaved) {
    throw new Warning(
      say(
        `Done, but a restart would undo it: ${unsaved}`,
        `反映しましたが、再起動すると元に戻ります：${unsaved}`,
      ),
    );
  }
}

/**
 * @param {Scope} scope
 * @param {Status} status
 */
export function halt(scope, status) {
  const name = scope.service ?? scope.broker;
  const all = Object.keys(status.brokers).filter((name) => !status.brokers[name].plain_api);
  const observed = all.filter((name) => status.brokers[name].mode === "observe");
  const whom = quoted(name ? [name] : all.filter((name) => !observed.includes(name)));
  const effect = say(
    "Entries are refused until you resume, even after a restart. Exits still pass, and positions and working orders stay as they are.",
    "再開するまで（再起動後も）新規注文を拒否します。決済注文は通り、ポジションと発注済みの注文はそのまま残ります。",
  );
  const exception = say(
    `This stops nothing at ${quoted(observed)}, which mamori only observes.`,
    `監視のみの${quoted(observed)}では、注文は止まりません。`,
  );
  const reason = h("input", { name: "reason", maxlength: "200", autocomplete: "off" });
  return ask(
    {
      title: say(`Halt ${whom}?`, `${whom}を停止しますか？`),
      fields: [
        h("p", {}, effect),
        !scope.broker && observed.length > 0 && h("p", {}, h("strong", {}, exception)),
        h("label", {}, say("Reason (optional)", "理由（任意）"), reason),
      ],
      verb: say("Halt", "停止"),
      notDone: say("Nothing was halted.", "何も停止していません。"),
    },
    (field) =>
      steer("halt", {
        ...scope,
        reason: field("reason") ?? say("from the status page", "ステータスページから操作"),
      }),
  );
}

/** @param {Scope} scope */
export function resume(scope) {
  const name = scope.service ?? scope.broker;
  const whom = name ? quoted([name]) : say("every broker", "すべての証券会社");
  const effect = say(
    "Entries pass again, unless an outage or another halt still stops them.",
    "障害やほかの停止がなければ、再び新規注文を出せるようになります。",
  );
  return ask(
    {
      title: say(`Resume ${whom}?`, `${whom}を再開しますか？`),
      fields: [h("p", {}, effect)],
      verb: say("Resume", "再開"),
    },
    () => steer("resume", scope),
  );
}

/**
 * One answer to whether the broker has an order.
 * @param {"yes" | "no"} value
 * @param {string} label
 */
export const choice = (value, label) =>
  h("label.choice", {}, h("input", { type: "radio", name: "placed", value, required: "" }), label);

/** @param {Order} order */
export function resolve(order) {
  const [yes, no] =
    order.action === "place"
      ? [
          say("The broker has it", "証券会社に注文があった"),
          say("It was not placed", "発注されていなかった"),
        ]
      : [
          say("The broker did it", "証券会社で反映されていた"),
          say("It was not done", "反映されていなかった"),
        ];
  const advice = say(
    `Look on the broker's own site or app first, among filled orders too. If you choose “${no}”, a bot may send it again.`,
    `先に証券会社のサイトやアプリで、約定済みの注文も含めて確認してください。「${no}」と登録すると、ボットは同じ注文を再び出せるようになります。`,
  );
  const orderId = h("input", { name: "order_id", maxlength: "128", autocomplete: "off" });
  return ask(
    {
      title: `${order.broker} · ${describe(order)}`,
      fields: [
        ...identifiers(order),
        h("p", {}, advice),
        choice("yes", yes),
        choice("no", no),
        h(
          "label.if-placed",
          {},
          say("The broker's order id (optional)", "証券会社の注文番号（任意）"),
          orderId,
        ),
      ],
      verb: say("Resolve", "登録"),
    },
    (field) => {
      const placed = field("placed") === "yes";
      const word = { placed, order_id: placed ? field("order_id") : undefined };
      return call(`journal/${encodeURIComponent(order.id)}/resolve`, word);
    },
  );
}

/** @param {Order} order */
export function release(order) {
  const risk =
    order.state === "accepted"
      ? say(
          "The broker has this order, but its bot never got the answer. Make sure that the bot knows of it first.",
          "この注文は証券会社で受付済みですが、ボットは応答を受け取っていません。先に、ボットがこの注文を把握しているか確認してください。",
        )
      : say(
          "This order may be live. Look for it on the broker's own site or app first.",
          "この注文は発注済みの可能性があります。先に証券会社のサイトやアプリで確認してください。",
        );
  const effect = say(
    "Once it is released, the bot's next order on this symbol and side is sent as a new one, even if it is a retry. Nothing is cancelled.",
    "解除すると、同じ銘柄・売買方向の次の注文は、再送であっても新しい注文として送信します。この注文は取り消されません。",
  );
  return ask(
    {
      title: `${order.broker} · ${describe(order)}`,
      fields: [...identifiers(order), h("p", {}, risk), h("p", {}, effect)],
      verb: say("Release", "解除"),
    },
    () => call(`journal/${encodeURIComponent(order.id)}/release`, {}),
  );
}

/** @param {OpenExit} exit */
export function dismiss(exit) {
  const effect = say(
    "Do this once you have dealt with the position at the broker. It takes the warning off this page, and nothing is sent or cancelled.",
    "証券会社でポジションに対応してから操作してください。このページの警告を消すだけで、注文の送信や取消は行いません。",
  );
  return ask(
    { title: describeExit(exit), fields: [h("p", {}, effect)], verb: say("Dismiss", "確認済み") },
    () => call(`journal/${encodeURIComponent(exit.id)}/release`, {}),
  );
}

export function confirmLogOut() {
  const effect = say(
    "To log in again, this browser will need a new link from `mamori status`.",
    "再びログインするには、`mamori status` が表示する新しいリンクが必要です。",
  );
  return ask(
    {
      title: say("Log out?", "ログアウトしますか？"),
      fields: [h("p", {}, prose(effect))],
      verb: say("Log out", "ログアウト"),
      notDone: "",
    },
    logOut,
  );
}

/**
 * Shows what one run of a job printed.
 * @param {string} job
 * @param {string} due
 */
export async function showOutput(job, due) {
  const output = h("div", {}, detail("…"));
  const { closed } = open(`${job} · ${when(Date.parse(due), Date.now(), exactly)}`, [output]);
  try {
    /** @type {{text: ?string}} */
    const { text } = await call(`jobs/${encodeURIComponent(job)}/log?due=${due}`);
    const cut = text && text.length > OUTPUT_SHOWN ? "…\n" : "";
    const none =
      text === null
        ? say(
            "This machine has no output of that run.",
            "この実行の出力は、このマシンにありません。",
          )
        : say("It printed nothing.", "出力はありません。");
    const shown = text
      ? h("pre", { tabindex: "0" }, cut, text.slice(-OUTPUT_SHOWN))
      : h("p", {}, none);
    output.replaceChildren(shown);
    // An error is usually the last thing printed.
    shown.scrollTop = shown.scrollHeight;
  } catch {
    output.replaceChildren(
      say("The output cannot be read just now.", "現在、出力を読み込めません。"),
    );
  }
  return closed;
}
