// The jobs, and the recent runs of the one that is open.

/** @import { Job, Run } from "./types.js" */
import { button, detail, h } from "./dom.js";
import { duration, facts, list, say, term, when } from "./words.js";

/** How many runs are fetched: as many as the daemon keeps the output of. */
export const RUNS_FETCHED = 100;
/** How many of the latest are shown. Of the older ones, only those that went wrong are. */
const RUNS_SHOWN = 5;

/** @param {Run} run */
const wentWrong = ({ result }) => !["succeeded", "elsewhere"].includes(result?.kind ?? "succeeded");

/**
 * @param {Job} job
 * @param {boolean} isOpen
 * @param {Run[] | null | undefined} runs
 * @param {number} now
 */
export function jobRow(job, isOpen, runs, now) {
  const { name, last, running } = job;
  const awaited = list(job.waiting_for);
  // A time ends with its zone in brackets, which `Date` cannot read.
  const next = job.next.slice(0, 2).map((time) => Date.parse(time.split("[")[0]));
  const times = next.map((time, index) => when(time, next[index - 1] ?? now));
  const latest = running ?? last;
  const label = isOpen ? say("Hide runs", "履歴を隠す") : say("Runs", "実行履歴");
  return h(
    "li",
    {},
    h(
      "div.line.with-button",
      {},
      h(
        "div",
        {},
        h("strong", {}, name),
        latest
          ? h("div", {}, outcome(latest, now))
          : h("p.dot.idle", {}, say("has not run yet", "実行履歴なし")),
        awaited && h("p.dot.warn", {}, say(`waiting for ${awaited}`, `${awaited} の復旧待ち`)),
        detail(times.length > 0 && `${say("Next", "次回")}: ${list(times)}`),
      ),
      latest && button(label, "toggle-runs", { name }),
    ),
    isOpen && runList(name, runs, now),
  );
}

/**
 * @param {Run} run
 * @param {number} now
 */
function outcome(run, now) {
  const { due, started, ended, result } = run;
  const tone = result ? (wentWrong(run) ? "bad" : "good") : "calm";
  const took = started && ended && duration((Date.parse(ended) - Date.parse(started)) / 1000);
  const state = result ? term(result.kind) : say("running", "実行中");
  return [
    h(`p.dot.${tone}`, {}, facts([when(Date.parse(due), now), state, took])),
    detail(result?.reason ? reason(result.reason) : list(result?.brokers ?? [])),
  ];
}

/** @param {string} text Why a run failed. Unix calls an exit code a status. */
const reason = (text) => text.replace(/^exit (?:status|code): /, "exit code ");

/**
 * @param {string} name
 * @param {Run[] | null | undefined} runs
 * @param {number} now
 */
function runList(name, runs, now) {
  /** @type {(run: Run) => Element} */
  const row = (run) =>
    h(
      "li.line.with-button",
      {},
      h("div", {}, outcome(run, now)),
      run.started && button(say("Output", "出力"), "output", { name, due: run.due }),
    );
  const shown = runs?.filter((run, index) => index < RUNS_SHOWN || wentWrong(run)) ?? [];
  const hidden = (runs?.length ?? 0) - shown.length;
  const unreadable = say("The runs cannot be read just now.", "現在、実行履歴を読み込めません。");
  const rest = say(`and ${hidden} more that succeeded`, `ほかに成功が${hidden}件`);
  return h(
    "ul.rows.runs",
    {},
    shown.map(row),
    runs === null && h("li.quiet", {}, unreadable),
    hidden > 0 && h("li.quiet", {}, rest),
  );
}
