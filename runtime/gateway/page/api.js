// Calling the daemon, and the login that it takes.

import { language } from "./words.js";

// Storage belongs to one port. A cookie would go to every port of this host.
const SESSION = "session";
const TIMEOUT_MS = 10_000;

/** The daemon has answered with an error. After any other error, it is not known what it did. */
export class Refused extends Error {
  /** @param {{status: number, detail: string}} problem */
  constructor({ status, detail }) {
    super(detail);
    this.status = status;
  }
}

/** @param {unknown} error */
export const needsLogin = (error) => error instanceof Refused && error.status === 401;

/**
 * Gets `path`, or posts `body` to it. Reasons come back in the page's language.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(path, body) {
  const reply = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: {
      Authorization: `Bearer ${localStorage.getItem(SESSION)}`,
      "Accept-Language": language(),
      "Content-Type": "application/json",
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (reply.ok) return reply.json();
  // A proxy answers in its own words while the daemon is down.
  const isOurs = reply.headers.get("Content-Type") === "application/problem+json";
  throw isOurs ? new Refused(await reply.json()) : new Error(`HTTP ${reply.status}`);
}

/** Whether this browser has logged in, although the daemon may have ended that since. */
export const hasLoggedIn = () => localStorage.getItem(SESSION) !== null;

/**
 * Trades the code of a login link for a session.
 * @param {string} code
 */
export async function logIn(code) {
  localStorage.setItem(SESSION, (await call("sessions", { code })).token);
}

export async function logOut() {
  await call("logout", {});
  localStorage.removeItem(SESSION);
}
