// A list of cards. News never moves one, so that no click lands on a card that its reader has not seen:
// what has gone stale stays in its place and says so, and what is new goes to the end.

/** @import { Ask } from "./types.js" */
/** @import { Setting } from "./card.js" */

import { card } from "./card.js";
import { h } from "./dom.js";

/** A question whose answer did not count is open again, with its id and a problem. */
const keyOf = (/** @type {Ask} */ ask) =>
  JSON.stringify([ask.thread, ask.id, ask.kind !== "gate" && ask.parts[0].problem]);

/** @param {Setting} setting */
export function deck(setting) {
  const element = h("div", { class: "deck" });
  /** @type {Map<string, ReturnType<typeof card>>} */
  const cards = new Map();
  return {
    element,
    /** @param {Ask[]} asks */
    add(asks) {
      for (const ask of asks) {
        if (cards.get(keyOf(ask))?.standsFor(ask)) continue;
        const made = card(ask, setting);
        cards.set(keyOf(ask), made);
        element.append(made.element);
      }
    },
    /** @param {Ask[]} asks */
    keepOnly(asks) {
      const open = new Set(asks.map(keyOf));
      for (const [key, shown] of cards) {
        if (open.has(key)) continue;
        shown.lapse();
        if (!shown.element.isConnected) cards.delete(key);
      }
    },
    clearSettled() {
      for (const settled of element.querySelectorAll(".settled")) settled.remove();
    },
  };
}
