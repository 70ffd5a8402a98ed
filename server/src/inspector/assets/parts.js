// Small pieces that several views share.

/** @import { Child } from "./dom.js" */
/** @import { Icon } from "./icons.js" */

import { fill, h } from "./dom.js";
import { date, relative, STATUSES } from "./format.js";
import { icon } from "./icons.js";

/** @type {(label: Child | Child[], click: () => unknown, look?: string) => HTMLButtonElement} */
export const button = (label, click, look) => h("button", { type: "button", class: look, click }, label);

/** @type {(name: Icon, label: string, click: () => unknown) => HTMLButtonElement} */
export const iconButton = (name, label, click) =>
  h("button", { type: "button", class: "quiet square", title: label, "aria-label": label, click }, icon(name));

/** @param {import("./types.js").Status} status */
export const statusBadge = (status) => h("span", { class: "status", "data-status": status }, STATUSES[status]);

/** @param {number} time */
export const moment = (time) =>
  h("time", { datetime: new Date(time).toISOString(), title: date(time) }, relative(time));

setInterval(() => {
  for (const time of document.querySelectorAll("time")) fill(time, relative(Date.parse(time.dateTime)));
}, 30_000);

/** @type {(name: Icon, title: string, ...text: Child[]) => HTMLElement} */
export const emptyState = (name, title, ...text) =>
  h("div", { class: "empty" }, icon(name), h("h2", {}, title), h("p", {}, ...text));

/** A place for an error's message, which takes no room until there is one. */
export function problemLine() {
  const element = h("p", { class: "problem", role: "alert" });
  /** @param {Error | null} error */
  const show = (error) => {
    if (element.textContent !== (error?.message ?? "")) fill(element, error?.message);
  };
  /** @param {() => Promise<unknown>} work */
  const attempt = (work) => work().then(() => show(null), show);
  return { element, show, attempt };
}

/**
 * A small form that opens in place. Escape closes it, and Ctrl+Enter sends it from a text area.
 * @param {{label: string, look?: string, submit(): Promise<unknown>, cancel?(): void}} actions
 * @param {Child[]} fields
 */
export function inlineForm({ label, look = "primary", submit, cancel }, ...fields) {
  const problem = problemLine();
  const buttons = [h("button", { class: look }, label), cancel && button("Cancel", cancel, "quiet")];
  const form = h("form", { class: "inline-form" }, fields, problem.element, h("div", { class: "actions" }, buttons));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await problem.attempt(submit);
    form.ariaBusy = null;
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Escape") cancel?.();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return form;
}

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * Lets the arrow keys, Home and End move among a list's rows.
 * @template {HTMLElement} List
 * @param {List} list
 * @param {string} selector
 */
export function withArrowKeys(list, selector) {
  list.addEventListener("keydown", (event) => {
    const rows = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
    const at = rows.indexOf(/** @type {HTMLElement} */ (event.target));
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    rows[to]?.focus();
  });
  return list;
}
