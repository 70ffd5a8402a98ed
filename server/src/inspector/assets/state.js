// A thread's present state, and those of its subgraphs that are under way.

/** @import { Served, Thread, View } from "./types.js" */

import { call, read, threadPath } from "./api.js";
import { fill, focusIn, h, reconcile } from "./dom.js";
import { canEdit, editor } from "./editor.js";
import { button, problemLine } from "./parts.js";
import { refresh } from "./poll.js";
import { valueView } from "./value.js";

/**
 * @param {string} id
 * @param {Served | undefined} graph The thread's, if the server has it.
 * @returns {View<Thread>}
 */
export function stateTab(id, graph) {
  const [tools, tree, problem] = [h("div"), h("div"), problemLine()];

  const close = () => {
    fill(tools, edit);
    edit.focus();
  };
  const save = (/** @type {object} */ values) =>
    call(`${threadPath(id)}/state`, { values })
      .then(close)
      .then(refresh);
  const open = async () => {
    fill(tools, await editor(id, graph, { label: "Save", save, cancel: close }));
    focusIn(tools);
  };
  const edit = button("Edit…", () => problem.attempt(open));
  tools.append(edit);
  tools.hidden = true;

  return {
    element: h("div", { class: "state" }, tree, problem.element, tools),
    async update({ status }) {
      const state = await read("state", { id });
      tools.hidden = !canEdit(graph) || status === "running";
      const subgraphs = state.subgraphs.map(({ path, values }, index) => [
        `${path.join(" / ")} (subgraph ${index + 1})`,
        values,
      ]);
      const fields = /** @type {[string, unknown][]} */ ([...Object.entries(state.values), ...subgraphs]);
      // What has been opened in a field stays open while others change.
      reconcile(
        tree,
        fields,
        ([name]) => name,
        ([name, value]) => valueView({ [name]: value }, 2),
      );
    },
  };
}
