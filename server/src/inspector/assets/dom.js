// Builds elements. Data only ever becomes text nodes and attribute values, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] A function listens for the event of its name.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {unknown} value */
const isPresent = (value) => value !== false && value !== null && value !== undefined;

/**
 * Spells out the controls that reorder text, with which a prompt could read as something that it is not.
 * @param {string} text
 */
const unmask = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (it) => `\\u${it.charCodeAt(0).toString(16)}`);

/**
 * Replaces an element's children, leaving out those that are false or missing.
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  const present = children.flat().filter(isPresent);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : unmask(String(child)))));
}

/** @type {WeakMap<Element, {key: string, look: string}>} */
const rendered = new WeakMap();

/**
 * Makes `parent` show `items`. One that has not changed keeps its element, and with it focus and selection.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} render
 */
export function reconcile(parent, items, keyOf, render) {
  const old = new Map([...parent.children].map((child) => [rendered.get(child)?.key, child]));
  const focused = [...old].find(([, child]) => child.contains(document.activeElement))?.[0];
  const wanted = new Map(
    items.map((item) => {
      const [key, look] = [keyOf(item), JSON.stringify(item)];
      const kept = old.get(key);
      const element = kept && rendered.get(kept)?.look === look ? kept : render(item);
      rendered.set(element, { key, look });
      return [key, element];
    }),
  );
  for (const child of [...parent.children]) if (wanted.get(rendered.get(child)?.key ?? "") !== child) child.remove();
  [...wanted.values()].forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
  });
  const refocus = focused === undefined ? undefined : wanted.get(focused);
  if (refocus && !refocus.contains(document.activeElement)) focusIn(refocus);
}

/**
 * Focuses the first control in an element.
 * @param {Element} element
 */
export function focusIn(element) {
  const control = "a, button, summary, input, select, textarea";
  const target = element.matches(control) ? element : element.querySelector(control);
  if (target instanceof HTMLElement) target.focus();
}
