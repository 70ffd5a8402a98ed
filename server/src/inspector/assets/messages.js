// Shows messages in LangChain's shape. A tool's result goes with its call.

/** @import { Message } from "./types.js" */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { longText, valueView } from "./value.js";

/** @typedef {{key: string, message: Message, results: (Message | null)[]}} Bubble */

/** @param {Message} message */
export const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part?.text ?? "").join("") : `${content ?? ""}`;

/** @type {(messages: Message[]) => Bubble[]} */
export function bubbles(messages) {
  const results = new Map(messages.filter((it) => it.type === "tool").map((it) => [it.tool_call_id, it]));
  const called = new Set(messages.flatMap((it) => it.tool_calls?.map((call) => call.id) ?? []));
  return messages.flatMap((message, index) => {
    if (message.type === "tool" && called.has(message.tool_call_id ?? "")) return [];
    return { key: `${index}`, message, results: message.tool_calls?.map((call) => results.get(call.id) ?? null) ?? [] };
  });
}

/** @param {Bubble} bubble */
export function bubble({ message, results }) {
  const text = textOf(message);
  const role = ["human", "ai"].includes(message.type) ? message.type : "system";
  const calls = message.tool_calls?.map((call, index) => toolCall(call, results[index])) ?? [];
  return h("li", { class: `message ${role}` }, text !== "" && longText(text, 20_000), calls);
}

/** @type {(call: {name: string, args: unknown}, result: Message | null) => HTMLElement} */
function toolCall({ name, args }, result) {
  const summary = h(
    "summary",
    {},
    icon("tool"),
    h("code", { class: result?.status === "error" && "failed" }, name),
    h("span", { class: "muted" }, JSON.stringify(args ?? {}).slice(0, 200)),
  );
  const details = h("details", { class: "call" }, summary);
  const body = () => valueView({ arguments: args, ...(result && { result: textOf(result) }) }, 3);
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}
