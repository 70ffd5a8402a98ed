// Makes an update to a thread's state, a field at a time. Only the fields that were filled in are sent.

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { parseTyped } from "./json.js";
import { field, inlineForm } from "./parts.js";
import { valueView } from "./value.js";

/**
 * Whether the server has a graph's code, and lets clients set any of its fields.
 * @param {import("./types.js").Served | undefined} graph
 */
export const canEdit = (graph) => graph !== undefined && graph.editable?.length !== 0;

/**
 * @param {string} id The thread.
 * @param {import("./types.js").Served | undefined} graph
 * @param {{label: string, save(update: Record<string, unknown>): Promise<unknown>, cancel(): void}} actions
 */
export async function editor(id, graph, { label, save, cancel }) {
  const { values } = await read("state", { id });
  /** @type {Map<string, string>} */
  const drafts = new Map();

  const options = (graph?.editable ?? Object.keys(values)).map((name) => h("option", { value: name }, name));
  const [names, present] = [h("select", {}, options), h("div", { class: "field present" })];
  const text = h("textarea", { class: "code", rows: 3, spellcheck: "false" });
  const pending = h("p", { class: "muted" });
  const filled = () => [...drafts].filter(([, draft]) => draft.trim() !== "");
  text.addEventListener("input", () => {
    drafts.set(names.value, text.value);
    fill(
      pending,
      filled().length > 0 &&
        `This changes: ${filled()
          .map(([name]) => name)
          .join(", ")}`,
    );
  });
  const show = () => {
    const value = values[names.value];
    fill(present, h("span", {}, "Now"), valueView(value));
    // Only text starts as it is. A list or a number that was sent back whole could be added to itself.
    text.value = drafts.get(names.value) ?? (typeof value === "string" ? JSON.stringify(value) : "");
  };
  names.addEventListener("change", show);
  show();

  const submit = async () => {
    if (filled().length === 0) throw new Error("Nothing has been changed.");
    await save(Object.fromEntries(filled().map(([name, draft]) => [name, parseTyped(draft)])));
  };
  const rule = 'To a field that appends or adds, give only what is new. {"__overwrite__": …} replaces it whole.';
  const fields = [field("Field", names), present, field("Update, as JSON", text), h("p", { class: "muted" }, rule)];
  return inlineForm({ label, submit, cancel }, ...fields, pending);
}
