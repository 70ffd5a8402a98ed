// What a person is shown before they decide.

import { h } from "./dom.js";
import { isNested } from "./json.js";
import { longText, valueView } from "./value.js";

const asked = (/** @type {string} */ text) => h("p", { class: "asked" }, longText(text, 8000));
const given = (/** @type {Node[]} */ ...parts) => h("div", { class: "given" }, parts);

/**
 * A gate's prompt or a question's payload. Text under `question` leads, and nothing is left out.
 * @param {unknown} prompt
 * @returns {import("./dom.js").Child[]}
 */
export function promptView(prompt) {
  if (typeof prompt === "string") return [asked(prompt)];
  if (!isNested(prompt) || typeof prompt.question !== "string") return [given(valueView(prompt, 3))];
  const { question, ...rest } = prompt;
  if (isConfirmation(rest)) return [asked(question), h("ul", { class: "proposals" }, rest.actions.map(proposal))];
  return [asked(question), Object.keys(rest).length > 0 && given(valueView(rest, 3))];
}

/**
 * An agent's `Confirmation`, whose question already has each action's description.
 * @param {Record<string, any>} rest
 */
const isConfirmation = (rest) =>
  Object.keys(rest).sort().join() === "actions,origin" &&
  Array.isArray(rest.actions) &&
  rest.actions.every((action) => typeof action?.tool === "string" && "args" in action);

/** @param {{tool: string, args: unknown}} action */
const proposal = ({ tool, args }) => h("li", {}, given(h("code", {}, tool), valueView(args, 3)));

/** @param {import("./types.js").Doubt} doubt */
export const doubtView = ({ key, idempotency_key }) => [
  asked(`Did “${key}” happen?`),
  h(
    "p",
    { class: "muted" },
    "It started and left no result. The outside service may know it by the key ",
    h("code", {}, idempotency_key),
  ),
];
