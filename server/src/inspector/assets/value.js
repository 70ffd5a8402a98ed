// Shows JSON of any size: only what has been opened is built, and a piece at a time.

import { fill, h } from "./dom.js";
import { number, plural } from "./format.js";
import { isNested } from "./json.js";
import { button } from "./parts.js";

const ENTRIES = 100;
const CHARACTERS = 1200;
/** A list or an object with more entries than this starts closed. */
const FEW = 8;

/**
 * @param {unknown} value
 * @param {number} [depth] How many levels below the first start open.
 * @returns {HTMLElement}
 */
export function valueView(value, depth = 1) {
  if (!isNested(value) || Object.keys(value).length === 0) return h("div", { class: "value" }, leaf(value));
  return inPieces(h("div", { class: "value" }), Object.keys(value), (key) => entry(key, value[key], depth));
}

/**
 * Appends the first items to an element, and a button for more.
 * @type {<T>(element: HTMLElement, items: T[], render: (item: T) => HTMLElement, from?: number) => HTMLElement}
 */
export function inPieces(element, items, render, from = 0) {
  const next = from + ENTRIES;
  element.append(...items.slice(from, next).map(render));
  const showMore = () => inPieces(element, items, render, next);
  if (next < items.length) element.append(more(`Show more (${number(items.length - next)} left)`, showMore));
  return element;
}

/** @type {(key: string, value: unknown, depth: number) => HTMLElement} */
function entry(key, value, depth) {
  const name = h("span", { class: "key" }, key.slice(0, CHARACTERS));
  const size = isNested(value) ? Object.keys(value).length : 0;
  if (size === 0) return h("div", { class: "entry" }, name, leaf(value));
  const summary = h("summary", {}, name, h("span", { class: "hint" }, hint(/** @type {object} */ (value), size)));
  const details = h("details", { open: depth > 0 && size <= FEW }, summary);
  const build = () => details.open && details.children.length === 1 && details.append(valueView(value, depth - 1));
  details.addEventListener("toggle", build);
  build();
  return details;
}

/** @type {(value: object, size: number) => string} */
function hint(value, size) {
  if (Array.isArray(value)) return plural(size, "item");
  const brief = (/** @type {unknown} */ it) =>
    isNested(it) ? "…" : typeof it === "string" ? it.slice(0, 60) : JSON.stringify(it);
  const first = Object.entries(value).slice(0, 4);
  return first.map(([key, it]) => `${key.slice(0, 60)}: ${brief(it)}`).join(", ");
}

/** @param {unknown} value */
function leaf(value) {
  const isText = typeof value === "string" && value !== "";
  return h("span", { class: isText ? "string" : "literal" }, isText ? longText(value) : JSON.stringify(value));
}

/**
 * Text that may be far too long to lay out at once.
 * @param {string} text
 * @param {number} [limit]
 */
export function longText(text, limit = CHARACTERS) {
  const element = h("span", { class: "text" });
  /** @param {number} length */
  const show = (length) => {
    const left = text.length - length;
    const rest = left > 0 && more(`Show more (${plural(left, "character")} left)`, () => show(length * 8));
    fill(element, text.slice(0, length), rest);
  };
  show(limit);
  return element;
}

/**
 * A button that makes way for what it shows, and leaves the focus near it.
 * @type {(label: string, show: () => void) => HTMLElement}
 */
function more(label, show) {
  const element = button(
    label,
    () => {
      const parent = /** @type {HTMLElement} */ (element.parentElement);
      element.remove();
      show();
      parent.tabIndex = -1;
      (parent.lastElementChild instanceof HTMLButtonElement ? parent.lastElementChild : parent).focus({
        preventScroll: true,
      });
    },
    "link",
  );
  return element;
}
