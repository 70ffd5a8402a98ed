// Where a thread stands: what it waits for, or why it stopped.

/** @import { Overview, Thread } from "./types.js" */
/** @import { Icon } from "./icons.js" */

import { call } from "./api.js";
import { record } from "./card.js";
import { deck } from "./deck.js";
import { h, reconcile } from "./dom.js";
import { date, place, tally } from "./format.js";
import { icon } from "./icons.js";
import { button, problemLine } from "./parts.js";
import { refresh } from "./poll.js";
import { longText } from "./value.js";
import { asksOf } from "./waiting.js";

/** @typedef {ReturnType<typeof standing>} Standing */
/** @typedef {{icon: Icon, text: string, action?: string}} Notice */

const MOST_NOTICES = 5;

/**
 * The timeline and the chat show this same element, so a half-typed answer survives a change of tab.
 * @param {string} id
 * @param {Overview} overview
 * @param {AbortSignal} signal
 */
export function standing(id, overview, signal) {
  const cards = deck({ overview, signal, send: (thread, decision) => self.send(thread, decision) });
  const [notices, problem] = [h("div", { class: "notices" }), problemLine()];
  const self = {
    element: h("div", { class: "standing" }, cards.element, notices, problem.element),
    send: record,
    /** @param {Thread} thread */
    update(thread) {
      const { graph, status, pause } = thread;
      const asks = pause && status === "paused" ? asksOf({ thread: id, graph, pause }) : [];
      cards.add(asks);
      cards.keepOnly(asks);

      const hasCode = overview.graphs.some((it) => it.name === graph);
      const goOn = () => problem.attempt(() => call("inspector/api/continue", { id }).then(refresh));
      /** @param {Notice} notice */
      const render = ({ icon: name, text, action }) =>
        h(
          "div",
          { class: "notice", "data-status": status },
          icon(name),
          h("div", {}, longText(text)),
          hasCode && action && button(action, goOn),
        );
      reconcile(notices, noticesOf(thread).slice(0, MOST_NOTICES), (notice) => notice.text, render);
    },
  };
  return self;
}

/** @type {(thread: Thread) => Notice[]} */
function noticesOf({ status, pause, error, rejection, next }) {
  const pending = next.length > 0 ? ` before ${tally(next)}` : "";
  switch (status) {
    case "failed":
      return [{ icon: "alert", text: `The run failed: ${error}`, action: "Retry" }];
    case "crashed":
      return [{ icon: "alert", text: `Its process died${pending}. A worker will take it up.` }];
    case "stopped":
    case "cancelled":
      return [{ icon: "pause", text: `The run is ${status}${pending}.`, action: "Continue" }];
    case "timed_out":
      return [{ icon: "clock", text: "The run ended at a deadline." }];
    case "rejected":
      return [
        {
          icon: "cross",
          text: `Rejected at ${rejection?.node}${rejection?.by ? ` by ${rejection.by}` : ""}: ${rejection?.reason}`,
        },
      ];
    default: {
      const timers = pause?.timers.map((it) => `${place(it)} sleeps until ${date(it.until)}.`) ?? [];
      const listeners =
        pause?.listeners.map((it) => `${place(it)} waits for the ${it.topic ? "topic" : "signal"} “${it.name}”.`) ?? [];
      return [...new Set([...timers, ...listeners])].map((text) => ({ icon: "clock", text }));
    }
  }
}
