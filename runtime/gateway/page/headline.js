// What a glance at the page, or at its tab, should tell. The daemon decides what needs a person.

/** @import { State } from "./types.js" */
import { h, prose } from "./dom.js";
import { exactly, say, when } from "./words.js";

/** @typedef {{tone: string, title: string, advice: string, section?: string}} Message */

/**
 * The messages at the top of the page, the gravest first. There is always one.
 * @param {State} state
 * @returns {Message[]}
 */
export function messages({ connection, status }) {
  if (connection === "connecting") {
    return [{ tone: "calm", title: say("Connecting…", "接続しています…"), advice: "" }];
  }
  if (connection !== "live" && connection !== "lost") return [loggedOut(connection)];
  if (connection === "lost" || !status) return [notAnswering(status?.now)];
  if (status.attention.length) {
    return status.attention.map((it) => ({ ...it, tone: it.urgent ? "bad" : "warn" }));
  }
  const title = say("Nothing needs you", "対応が必要なことはありません");
  const advice = Object.values(status.brokers).some((broker) => broker.mode === "observe")
    ? say(
        "A broker in observe mode is watched, but not guarded.",
        "監視のみの証券会社では、注文は保護されません。",
      )
    : say(
        "No broker is failing, and no order is in doubt.",
        "障害中の証券会社も、結果不明の注文もありません。",
      );
  return [{ tone: "good", title, advice }];
}

/** @param {"logged-out" | "login-ended" | "link-spent"} why */
function loggedOut(why) {
  const title = {
    "logged-out": say("Log in", "ログインしてください"),
    "login-ended": say(
      "This login has expired or was revoked",
      "このログインは期限切れか、取り消されています",
    ),
    "link-spent": say("This link is used up or too old", "このリンクは使用済みか、期限切れです"),
  }[why];
  const advice = say(
    "Run `mamori status` where mamori runs, and open the link that it prints. A link works once, for five minutes. This says nothing of your trading: if you cannot log in now, use your broker's own app.",
    "mamori が動いているマシンで `mamori status` を実行し、表示されたリンクを開いてください。リンクは5分以内に1回だけ使えます。取引の状態とは関係ありません。今ログインできない場合は、証券会社のアプリで確認してください。",
  );
  return { tone: "calm", title, advice };
}

/** @param {string} [lastAnswer] */
function notAnswering(lastAnswer) {
  const advice = say(
    "It is restarting or down, or this device is offline. While it is down, no order passes through it, not even an exit: use your broker's own app. This page keeps trying, and you stay logged in.",
    "再起動中か停止中、またはこの端末がオフラインです。停止中は決済を含むすべての注文が通らないため、証券会社のアプリを使ってください。このページは自動で再接続します。ログインし直す必要はありません。",
  );
  const time = lastAnswer && when(Date.parse(lastAnswer), Date.now(), exactly);
  const age = time
    ? say(` Below is how things stood at ${time}.`, `以下は${time}時点の状態です。`)
    : "";
  return {
    tone: "bad",
    title: say("mamori is not answering", "mamori が応答しません"),
    advice: advice + age,
  };
}

/** @param {Message[]} messages */
export function headline([first, ...rest]) {
  /** @type {(message: Message) => Element | string} */
  const title = ({ title, section }) => (section ? h("a", { href: `#${section}` }, title) : title);
  /** @type {(message: Message) => Element} */
  const further = (message) =>
    h(
      "li",
      {},
      h(`strong.dot.${message.tone}`, {}, title(message)),
      h("p.detail", {}, prose(message.advice)),
    );
  return h(
    `div.headline.${first.tone}`,
    { role: "status" },
    h("h1", {}, title(first)),
    h("p", {}, prose(first.advice)),
    rest.length > 0 && h("ul.rows", {}, rest.map(further)),
  );
}
