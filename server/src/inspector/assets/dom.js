// Builds elements. Data only ever becomes text nodes and attribute values, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Replaces an element's children, leaving out those that are false or missing.
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child !== false && child !== null && child !== undefined);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
}
