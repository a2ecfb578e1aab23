// Sends this process's connections to its brokers through mamori.
//
// `mamori exec` names this file in NODE_OPTIONS, so Node runs it before the bot, and runs no bot if
// it throws. Only the address that is dialled changes: a client still sees the broker's own URL.

"use strict";

const { spawn } = require("node:child_process");
const { syncBuiltinESMExports } = require("node:module");
const net = require("node:net");
const { createInterface } = require("node:readline");
const tls = require("node:tls");

/** @typedef {import("node:tls").ConnectionOptions} Options */

const RECHECK_MILLISECONDS = 20;
const RETRY_MILLISECONDS = 1000;

const { MAMORI_ROUTES, MAMORI_CERTIFICATE, MAMORI_RELAY } = process.env;
if (!MAMORI_ROUTES || !MAMORI_CERTIFICATE || !MAMORI_RELAY) {
  throw new Error("mamori: this bot cannot be guarded: MAMORI_ROUTES is not set");
}
/** @type {Record<string, [string, number] | undefined>} */
const routes = JSON.parse(MAMORI_ROUTES);
/** @type {{ program: string, plan: { routes: object } }} */
const setup = JSON.parse(MAMORI_RELAY);
let certificate = MAMORI_CERTIFICATE;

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
  const pin = { servername, ca: certificate, secureContext: null, rejectUnauthorized: true };
  const pinned = route({ host: servername, port: 443 }) && [{ ...options, ...pin }, ...listener];
  return Reflect.apply(connectSecurely, tls, pinned ?? args);
};

/**
 * Holds an idle connection to the relay, so as to replace one that has ended or was killed.
 * Nothing here keeps the bot from exiting.
 */
function watchRelay() {
  const target = routes[Object.keys(setup.plan.routes)[0] ?? ""];
  if (!target) return;
  const [host, port] = target;
  let next = startRelay;
  const socket = new net.Socket().unref();
  socket.on("connect", () => (next = watchRelay));
  socket.on("error", () => socket.destroy());
  socket.on("close", () => setTimeout(next, RECHECK_MILLISECONDS).unref());
  Reflect.apply(connect, socket.resume(), [{ host, port }]);
}

/** Starts a relay, which lasts until this process ends and so closes the pipe to it. */
function startRelay() {
  const relay = spawn(setup.program, ["relay"], {
    stdio: ["pipe", "pipe", "inherit"],
    detached: true,
    windowsHide: true,
  });
  const retry = () => setTimeout(watchRelay, RETRY_MILLISECONDS).unref();
  relay.on("error", (error) => console.error(`mamori: the relay cannot be started: ${error}`));
  relay.once("close", retry).unref();
  // With no file descriptor left, it has no pipes.
  if (!relay.stdin) return;
  relay.stdin.on("error", () => relay.kill()).write(`${JSON.stringify(setup)}\n`);
  createInterface(relay.stdout).once("line", (line) => {
    /** @type {{ certificate: string, addresses: Record<string, string> }} */
    const ports = JSON.parse(line);
    certificate = ports.certificate;
    for (const [address, target] of Object.entries(ports.addresses)) {
      const { hostname, port } = new URL(`tcp://${target}`);
      routes[address] = [hostname, Number(port)];
    }
    relay.off("close", retry).stdout.destroy();
    watchRelay();
  });
}

syncBuiltinESMExports();
watchRelay();
