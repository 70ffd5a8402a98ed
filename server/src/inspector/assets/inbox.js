// Everything that waits for a person, across threads.

/** @import { Cursor, Overview } from "./types.js" */

import { deck } from "./deck.js";
import { h } from "./dom.js";
import { button, emptyState, problemLine } from "./parts.js";
import { waiting } from "./waiting.js";

/**
 * @param {Overview} overview
 * @param {AbortSignal} signal
 */
export function inboxView(overview, signal) {
  const problem = problemLine();
  const cards = deck({ overview, signal, inInbox: true });
  const nothing = emptyState("check", "Nothing is waiting", "When a run stops for a person, it shows up here.");
  /** @type {Cursor | null | undefined} Where the last page that was asked for ends. */
  let end;
  /** @type {Cursor | null} */
  let firstEnd = null;

  const showMore = async () => {
    const page = await waiting.page(end ?? firstEnd ?? undefined);
    cards.add(page.asks);
    end = page.older;
    tidy();
  };
  const clearSettled = () => {
    cards.clearSettled();
    tidy();
    heading.focus();
  };
  const more = button("Show more", () => problem.attempt(showMore));
  const clear = button("Clear settled", clearSettled, "quiet");
  const tidy = () => {
    more.hidden = (end === undefined ? firstEnd : end) === null;
    nothing.hidden = cards.element.children.length > 0 || !more.hidden;
    clear.hidden = !cards.element.querySelector(".settled");
  };
  more.hidden = clear.hidden = nothing.hidden = true;

  waiting.watch(signal, ({ asks, older, unreadable }) => {
    firstEnd = older;
    problem.show(unreadable.length > 0 ? new Error(`Some paused threads could not be read: ${unreadable[0]}`) : null);
    cards.add(asks);
    // A card that is missing from a first page may be on a later one.
    if (older === null) cards.keepOnly(asks);
    tidy();
  });

  const heading = h("h1", { tabindex: -1 }, "Inbox");
  const about = h(
    "p",
    { class: "muted" },
    "Approvals, questions and doubts. You decide as ",
    h("b", {}, overview.caller),
    ".",
  );
  const header = h("header", {}, h("div", {}, heading, about), clear);
  return { element: h("div", { class: "inbox" }, header, cards.element, nothing, problem.element, more), update() {} };
}
