// English and Japanese, and times in the daemon's zone.

const root = document.documentElement;
root.lang = localStorage.getItem("language") ?? root.lang;

/** @type {string | undefined} */
let timeZone;

/**
 * One of two wordings, by the page's language.
 * @param {string} english
 * @param {string} japanese
 */
export const say = (english, japanese) => (root.lang === "ja" ? japanese : english);

export const language = () => root.lang;

export function switchLanguage() {
  root.lang = say("ja", "en");
  localStorage.setItem("language", root.lang);
}

/** @type {Record<string, [string, string]>} */
const TERMS = {
  quotes: ["Quotes", "価格"],
  account: ["Account", "口座"],
  orders: ["Orders", "注文"],
  closed: ["working", "正常"],
  open: ["down", "障害中"],
  "half-open": ["being retested", "復旧を確認中"],
  untested: ["not tested", "未確認"],

  buy: ["Buy", "買い"],
  sell: ["Sell", "売り"],
  place: ["Order", "注文"],
  amend: ["Amendment", "訂正"],
  cancel: ["Cancel", "取消"],
  other: ["Request", "その他の操作"],

  working: ["working", "正常"],
  failing: ["failing", "失敗中"],
  dead: ["out of order", "送信不能"],

  succeeded: ["succeeded", "成功"],
  failed: ["failed", "失敗"],
  "timed-out": ["timed out", "タイムアウト"],
  interrupted: ["interrupted", "中断"],
  missed: ["missed", "未実行"],
  "still-running": ["skipped: still running", "スキップ（前回が実行中）"],
  "needs-unmet": ["skipped: broker down", "スキップ（証券会社の障害）"],
  unclaimed: ["skipped: store down", "スキップ（データベースの障害）"],
  elsewhere: ["ran elsewhere", "別のマシンで実行"],

  offline: ["Offline", "ネットワーク切断"],
  unreachable: ["Unreachable", "接続不可"],
  disconnected: ["Connection lost", "接続切断"],
  timeout: ["No answer", "応答なし"],
  "server-error": ["Server error", "サーバーエラー"],
  unreadable: ["Unreadable replies", "応答を解釈できません"],
  "wrong-clock": ["Wrong clock", "時刻のずれ"],
  rejected: ["Rejected", "拒否"],
  "rate-limited": ["Rate limit", "流量制限"],
  maintenance: ["Maintenance", "メンテナンス"],
  "logged-out": ["Logged out", "ログアウト"],
  restricted: ["Trading restricted", "取引制限"],
  "stale-data": ["Frozen prices", "価格の更新停止"],
  "bad-credentials": ["Wrong credentials", "認証エラー"],
  forbidden: ["Missing permission", "権限不足"],
  suspended: ["Account suspended", "口座停止"],
  retired: ["API retired", "API提供終了"],
  misconfigured: ["Wrong settings", "設定の誤り"],
  unrecognised: ["Unknown error", "不明なエラー"],
  panicked: ["Bug in the adapter", "アダプターの不具合"],
};

/**
 * One of the API's words, for people.
 * @param {string} word
 */
export const term = (word) => (Object.hasOwn(TERMS, word) ? say(...TERMS[word]) : word);

/** @param {string[]} names */
export const list = (names) => names.join(say(", ", "、"));

/**
 * Brokers' names, in quotes so that one such as `us` is not read as a word.
 * @param {string[]} names
 */
export const quoted = (names) =>
  names.map((name) => say(`“${name}”`, `「${name}」`)).join(say(", ", ""));

/**
 * Short facts on one line, without those that are missing.
 * @param {(string | false | null | undefined)[]} parts
 */
export const facts = (parts) => parts.filter(Boolean).join(" · ");

/** @param {?string} name A service's name. All callers without one count as one service. */
export const serviceName = (name) => name ?? say("unnamed bots", "名前のないボット");

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const [minutes, hours] = [Math.floor(whole / 60), Math.floor(whole / 3600)];
  const days = Math.floor(hours / 24);
  if (minutes < 1) return say(`${whole} s`, `${whole}秒`);
  if (hours < 1) return say(`${minutes} min ${whole % 60} s`, `${minutes}分${whole % 60}秒`);
  if (days < 2) return say(`${hours} h ${minutes % 60} min`, `${hours}時間${minutes % 60}分`);
  return say(`${days} days ${hours % 24} h`, `${days}日${hours % 24}時間`);
}

/** @param {?string} name An IANA zone. One that the browser lacks leaves its own in use. */
export function useZone(name) {
  try {
    timeZone = new Intl.DateTimeFormat("en", { timeZone: name ?? undefined }).resolvedOptions()
      .timeZone;
  } catch {
    timeZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

export const zone = () => timeZone;

/**
 * @param {number} time
 * @param {Intl.DateTimeFormatOptions} parts
 */
const format = (time, parts) =>
  new Date(time).toLocaleString(say("en-GB", "ja-JP"), { timeZone, hourCycle: "h23", ...parts });

/** @param {number} time */
export const clock = (time) => format(time, { hour: "2-digit", minute: "2-digit" });

/** @param {number} time */
export const exactly = (time) => format(time, { timeStyle: "medium" });

/**
 * A time of day, with its date unless that is today's.
 * @param {number} time
 * @param {number} now
 * @param {(time: number) => string} timeOfDay
 */
export function when(time, now, timeOfDay = clock) {
  const date = (/** @type {number} */ of) =>
    format(of, { weekday: "short", day: "numeric", month: "short" });
  return date(time) === date(now) ? timeOfDay(time) : `${date(time)} ${timeOfDay(time)}`;
}
