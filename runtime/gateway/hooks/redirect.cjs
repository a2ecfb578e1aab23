// Sends this process's connections to its brokers through mamori.
//
// `mamori exec` names this file in NODE_OPTIONS, so Node runs it before the bot, and runs no bot if
// it throws. Only the address that is dialled changes: a client still sees the broker's own URL.

"use strict";

const { syncBuiltinESMExports } = require("node:module");
const net = require("node:net");
const tls = require("node:tls");

/** @typedef {import("node:tls").ConnectionOptions} Options */

const { MAMORI_ROUTES, MAMORI_CERTIFICATE } = process.env;
if (!MAMORI_ROUTES || !MAMORI_CERTIFICATE) {
  throw new Error("mamori: this bot cannot be guarded: MAMORI_ROUTES is not set");
}
/** @type {Record<string, [string, number] | undefined>} */
const routes = JSON.parse(MAMORI_ROUTES);

/**
 * Where to connect instead, if this is a broker's address.
 * @param {Options} options
 */
function route({ host, port }) {
  const name = (host || "localhost").toLowerCase().replace(/\.$/, "");
  return routes[`${["127.0.0.1", "::1"].includes(name) ? "localhost" : name}:${port}`];
}

/**
 * The options and the listener of a call such as `connect(port, host, options, listener)`.
 * @param {unknown[]} args
 * @returns {[Options, ...unknown[]]}
 */
function normalised(args) {
  // `net.connect` hands a socket its arguments as one array.
  const given = args.flat();
  const [port, host] = given;
  const named = typeof port === "object" ? {} : { port, host: typeof host === "string" && host };
  const options = Object.assign(named, ...given.filter((arg) => typeof arg === "object"));
  return [options, ...given.filter((arg) => typeof arg === "function")];
}

const connect = net.Socket.prototype.connect;
/** @param {unknown[]} args */
net.Socket.prototype.connect = function (...args) {
  const [options, ...listener] = normalised(args);
  const target = route(options);
  const redirected = target && [{ ...options, host: target[0], port: target[1] }, ...listener];
  return Reflect.apply(connect, this, redirected ?? args);
};

// For a broker's name, mamori's certificate is trusted and no other.
const connectSecurely = tls.connect;
/** @param {unknown[]} args */
tls.connect = (...args) => {
  const [options, ...listener] = normalised(args);
  const servername = options.servername || options.host;
  const pin = { servername, ca: MAMORI_CERTIFICATE, secureContext: null, rejectUnauthorized: true };
  const pinned = route({ host: servername, port: 443 }) && [{ ...options, ...pin }, ...listener];
  return Reflect.apply(connectSecurely, tls, pinned ?? args);
};

syncBuiltinESMExports();
