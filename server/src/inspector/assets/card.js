// One approval, question or doubt. Its decision names the id that it was made with, and no later one.

/** @import { Ask, Overview } from "./types.js" */
/** @import { Child } from "./dom.js" */

import { call, Refusal, read, threadPath } from "./api.js";
import { controls } from "./controls.js";
import { fill, h } from "./dom.js";
import { place } from "./format.js";
import { icon } from "./icons.js";
import { button, moment, statusBadge } from "./parts.js";
import { poll, refresh } from "./poll.js";
import { doubtView, promptView } from "./prompt.js";
import { link } from "./route.js";

/**
 * @typedef {object} Setting
 * @property {Overview} overview
 * @property {AbortSignal} signal
 * @property {boolean} [inInbox] There a card names its thread, and stays to show how the run went on.
 * @property {(thread: string, decision: object) => Promise<unknown>} [send]
 */

const KINDS = /** @type {const} */ ({
  gate: ["pause", "Approval"],
  question: ["question", "Question"],
  doubt: ["alert", "In doubt"],
});

/** @type {Record<string, string>} */
const STALE = {
  AlreadyDecided: "Someone has already decided this.",
  Expired: "Its deadline has passed.",
  Stale: "The thread has changed since this was shown.",
  UnknownPause: "The thread has changed since this was shown.",
  UnknownThread: "The thread has been deleted.",
};

/**
 * Gives the run that goes on from the decision, or null if that is left to another process.
 * @type {(thread: string, decision: object) => Promise<{run_id: string} | null>}
 */
export const record = (thread, decision) => call(`${threadPath(thread)}/decisions`, { decisions: [decision] });

/**
 * @param {Ask} ask
 * @param {Setting} setting
 */
export function card(ask, { overview, signal, inInbox, send = record }) {
  const graph = overview.graphs.find((it) => it.name === ask.graph);
  const outcome = h("div", { class: "outcome", role: "status", tabindex: -1 });
  /** @type {"open" | "sending" | "decided" | "refused" | "lapsed"} */
  let stage = "open";
  let { pause } = ask;

  /** @type {(next: typeof stage, ...words: Child[]) => void} */
  const settle = (next, ...words) => {
    const hadFocus = element.contains(document.activeElement);
    stage = next;
    element.classList.add("settled");
    outcome.style.minHeight = `${actions.offsetHeight}px`;
    actions.hidden = true;
    fill(outcome, words);
    if (hadFocus) outcome.focus({ preventScroll: true });
  };
  const remove = () => {
    const around = element.closest("[tabindex]");
    if (element.contains(document.activeElement) && around instanceof HTMLElement)
      around.focus({ preventScroll: true });
    element.remove();
  };
  /** @type {(next: typeof stage, why: string) => void} */
  const goStale = (next, why) => settle(next, icon("alert"), why, !inInbox && button("Dismiss", remove, "quiet"));

  /** @type {(decision: object, done: string) => Promise<void>} */
  const decide = async (decision, done) => {
    if (stage !== "open") return;
    stage = "sending";
    try {
      await send(ask.thread, { id: ask.id, ...decision });
      settle("decided", icon("check"), h("b", {}, done), inInbox && progress(ask.thread, graph !== undefined, signal));
    } catch (error) {
      stage = "open";
      const why = error instanceof Refusal && STALE[error.kind ?? ""];
      if (!why) throw error;
      goStale("refused", `${why} Your decision was not recorded.`);
    } finally {
      refresh();
    }
  };

  const actions = controls(ask, graph, decide);
  const label = `${KINDS[ask.kind][1]} in ${ask.thread}`;
  const element = h(
    "article",
    { class: `card ${ask.kind}`, "aria-label": label },
    header(ask, inInbox),
    body(ask),
    actions,
    outcome,
  );
  return {
    element,
    /**
     * Hears that the thread waits for the same thing, and says whether this card still serves for it. A question can
     * outlast a pause: while its siblings run, or when an answer does not count.
     * @param {Ask} again
     */
    standsFor(again) {
      if (stage === "lapsed" && element.isConnected) {
        [stage, actions.hidden] = ["open", false];
        element.classList.remove("settled");
        fill(outcome);
      }
      if (stage === "open") pause = again.pause;
      return stage === "sending" || (stage !== "lapsed" && again.pause === pause);
    },
    /** The thread no longer waits for this. */
    lapse() {
      if (stage === "open")
        goStale("lapsed", "This no longer waits: it was decided elsewhere, or the thread has changed.");
      if (stage === "decided" && !inInbox) remove();
    },
  };
}

/** @type {(ask: Ask, inInbox?: boolean) => HTMLElement} */
function header({ kind, parts, thread, since }, inInbox) {
  const where = parts.map((part) => ["side" in part ? part.side : "in", h("code", {}, place(part))]);
  const deadlines = parts.flatMap((part) => ("deadline" in part && part.deadline ? [part.deadline] : []));
  return h(
    "header",
    {},
    icon(KINDS[kind][0]),
    h("h2", {}, KINDS[kind][1]),
    where.flat(),
    deadlines.length > 0 && h("span", {}, "· expires ", moment(Math.min(...deadlines))),
    inInbox && h("span", { class: "origin" }, h("a", { href: link({ thread }) }, thread), since && moment(since)),
  );
}

/** @type {(ask: Ask) => Child[]} */
function body(ask) {
  if (ask.kind === "gate") return ask.parts.flatMap((gate) => promptView(gate.prompt ?? `Go on past ${gate.node}?`));
  const { problem } = ask.parts[0];
  const asked = ask.kind === "question" ? promptView(ask.parts[0].payload) : doubtView(ask.parts[0]);
  return [...asked, problem && h("p", { class: "problem" }, problem)];
}

/**
 * The thread's status, kept current until its run has come to rest.
 * @type {(id: string, hasCode: boolean, signal: AbortSignal) => HTMLElement}
 */
function progress(id, hasCode, signal) {
  const [element, rested] = [h("span", { class: "actions muted" }), new AbortController()];
  const tick = async () => {
    const { status } = await read("thread", { id });
    const isLeft = status === "stopped" && !hasCode;
    fill(element, isLeft ? "It is recorded, and a worker will go on from here." : statusBadge(status));
    if (!element.isConnected || (status !== "stopped" && status !== "running")) rested.abort();
    return isLeft ? 3000 : 300;
  };
  poll(AbortSignal.any([signal, rested.signal]), tick, () => {});
  return element;
}
