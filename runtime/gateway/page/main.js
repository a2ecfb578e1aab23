// Logs in, keeps the page fresh, and answers its buttons.

/** @import { Choices, History, Incident, State, Status } from "./types.js" */
import { call, hasLoggedIn, logIn, needsLogin } from "./api.js";
import { confirmLogOut, dismiss, halt, release, resolve, resume, showOutput } from "./dialogs.js";
import { patch } from "./dom.js";
import { messages } from "./headline.js";
import { RUNS_FETCHED } from "./jobs.js";
import { dismissAll, releaseAll, resolveAll } from "./many.js";
import { MOST_ORDERS, canBeResolved, isPlacedAndOwed } from "./orders.js";
import { page } from "./view.js";
import { switchLanguage, useZone } from "./words.js";

const REFRESH_MS = 2000;
/** Uptime is worked out from a month of incidents, so it is asked for less often. */
const UPTIME_EVERY_MS = 30_000;
const STALE_AFTER_MS = 10_000;
const FIRST_ORDERS = 8;
const FAILED_STATES = "refused,rejected,failed,lapsed,not-placed";
/** A login link's code. Anything else after `#` names a section. */
const LOGIN_CODE = /^#([0-9a-f]{32})$/;

/** @type {State} */
const state = {
  connection: "connecting",
  history: {},
  choices: { onlyFailedOrders: false, orderLimit: FIRST_ORDERS, allIncidents: false, unfolded: [] },
};
/** The code of the link that opened the page, until the daemon has answered it. */
let loginCode = "";
let linkWasSpent = false;
/** Counts the refreshes, so that a slow answer does not replace a newer one. */
let refreshes = 0;
let timer = 0;
let answeredAt = 0;
let uptimeDue = 0;
let isReadingHistory = false;

function draw() {
  const shown = document.getElementById("page");
  if (shown) patch(shown, page(state));
  const [{ tone, title }] = messages(state);
  document.title = tone === "good" ? "mamori" : `${title} · mamori`;
}

async function spendLoginCode() {
  const code = loginCode;
  loginCode = "";
  try {
    await logIn(code);
    linkWasSpent = false;
  } catch (error) {
    // After a spent link, an earlier login may still hold.
    linkWasSpent = needsLogin(error);
    if (linkWasSpent) return;
    loginCode = code;
    throw error;
  }
}

/** @returns {Promise<Pick<State, "connection" | "status">>} */
async function readStatus() {
  try {
    if (loginCode) await spendLoginCode();
    const status = await call("status");
    linkWasSpent = false;
    return { connection: "live", status };
  } catch (error) {
    if (!needsLogin(error)) return { connection: "lost", status: state.status };
    if (linkWasSpent) return { connection: "link-spent", status: undefined };
    return { connection: hasLoggedIn() ? "login-ended" : "logged-out", status: undefined };
  }
}

/**
 * The latest incidents, and those that still last, however many have come since.
 * @param {Status} status
 */
async function readIncidents({ now }) {
  /** @type {Incident[][]} */
  const lists = await Promise.all([call("incidents?limit=200"), call(`incidents?since=${now}`)]);
  return [...new Map(lists.flat().map((incident) => [incident.id, incident])).values()];
}

/**
 * @param {Status} status
 * @param {Choices} choices
 * @returns {Promise<History>}
 */
async function readHistory(status, { onlyFailedOrders, orderLimit, openJob }) {
  const wantsUptime = Date.now() >= uptimeDue;
  if (wantsUptime) uptimeDue = Date.now() + UPTIME_EVERY_MS;
  const reads = [
    call(`journal?limit=${orderLimit}${onlyFailedOrders ? `&state=${FAILED_STATES}` : ""}`),
    readIncidents(status),
    wantsUptime ? call("uptime") : state.history.uptime,
    openJob && call(`jobs/${encodeURIComponent(openJob)}/runs?limit=${RUNS_FETCHED}`),
  ];
  const [orders, incidents, uptime, runs] = (await Promise.allSettled(reads)).map((read) =>
    read.status === "fulfilled" ? read.value : null,
  );
  return { orders, incidents, uptime, runs };
}

/** A slow store holds up the history alone, and never the headline. */
async function refreshHistory() {
  const { status, choices } = state;
  if (!status || isReadingHistory) return;
  isReadingHistory = true;
  const history = await readHistory(status, choices);
  isReadingHistory = false;
  if (choices !== state.choices) return refreshHistory();
  state.history = history;
  draw();
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++refreshes;
  const answer = await readStatus();
  if (turn !== refreshes) return;
  timer = setTimeout(refresh, REFRESH_MS);
  answeredAt = Date.now();
  Object.assign(state, answer);
  if (answer.status) useZone(answer.status.timezone);
  draw();
  if (answer.connection === "live") await refreshHistory();
}

async function followAddress() {
  const code = LOGIN_CODE.exec(location.hash)?.[1];
  if (code) {
    loginCode = code;
    history.replaceState(null, "", location.pathname);
  }
  await refresh();
  // The browser looked for the section before it had been drawn.
  if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

/** @param {Partial<Choices>} change */
function choose(change) {
  state.choices = { ...state.choices, ...change };
}

/** @param {string} name */
function toggleFold(name) {
  const { unfolded } = state.choices;
  const others = unfolded.filter((it) => it !== name);
  choose({ unfolded: unfolded.includes(name) ? others : [...others, name] });
}

/** @param {DOMStringMap} button */
async function act({ action, name, due }) {
  const { status, choices } = state;
  const order = status?.unresolved.find(({ id }) => id === name);
  const exits = Object.values(status?.brokers ?? {}).flatMap((broker) => broker.open_exits);
  const exit = exits.find(({ id }) => id === name);
  switch (action) {
    case "language":
      return switchLanguage();
    case "log-out":
      return confirmLogOut();
    case "halt":
      return status && halt({ broker: name }, status);
    case "halt-service":
      return status && halt({ service: name }, status);
    case "resume":
      return resume({ broker: name });
    case "resume-service":
      return resume({ service: name });
    case "resolve":
      return order && resolve(order);
    case "release":
      return order && release(order);
    case "dismiss-exit":
      return exit && dismiss(exit);
    case "resolve-all":
      return status && resolveAll(status.unresolved.filter(canBeResolved));
    case "release-all":
      return status && releaseAll(status.unresolved.filter(isPlacedAndOwed));
    case "dismiss-all":
      return status && name && dismissAll(status.brokers[name].open_exits);
    case "fold":
      return name && toggleFold(name);
    case "output":
      return name && due && showOutput(name, due);
    case "filter-orders":
      state.history.orders = undefined;
      return choose({ onlyFailedOrders: !choices.onlyFailedOrders, orderLimit: FIRST_ORDERS });
    case "more-orders":
      return choose({ orderLimit: Math.min(choices.orderLimit * 4, MOST_ORDERS) });
    case "all-incidents":
      return choose({ allIncidents: true });
    case "toggle-runs":
      state.history.runs = undefined;
      return choose({ openJob: name === choices.openJob ? undefined : name });
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || !target.dataset.action) return;
  await act({ ...target.dataset });
  draw();
  await refresh();
});
document.addEventListener("visibilitychange", () => {
  // A phone stops a hidden page's timers, so what is on the screen may be hours old.
  if (state.connection === "live" && Date.now() - answeredAt > STALE_AFTER_MS) {
    state.connection = "connecting";
    draw();
  }
  refresh();
});
addEventListener("hashchange", followAddress);
draw();
await followAddress();
