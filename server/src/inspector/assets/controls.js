// The buttons and forms of a card.

/** @import { Ask, Served } from "./types.js" */

import { fill, focusIn, h } from "./dom.js";
import { canEdit, editor } from "./editor.js";
import { parseTyped } from "./json.js";
import { button, field, inlineForm, problemLine } from "./parts.js";

/**
 * @param {Ask} ask
 * @param {Served | undefined} graph The thread's, if the server has it.
 * @param {(decision: object, done: string) => Promise<void>} decide
 */
export function controls(ask, graph, decide) {
  const element = h("div", { class: "controls" });
  if (ask.kind === "question") {
    element.append(answerForm((value) => decide({ type: "answer", value }, "Answered")));
    return element;
  }
  const problem = problemLine();
  /** @type {(label: string, decision: object, done: string, look?: string) => HTMLElement} */
  const direct = (label, decision, done, look) =>
    button(label, () => problem.attempt(() => decide(decision, done)), look);
  /** @type {(label: string, make: (cancel: () => void) => HTMLElement | Promise<HTMLElement>, look?: string) => HTMLElement} */
  const opener = (label, make, look) => {
    const cancel = () => {
      fill(element, buttons);
      control.focus();
    };
    const open = async () => {
      fill(element, await make(cancel));
      focusIn(element);
    };
    const control = button(label, () => problem.attempt(open), look);
    return control;
  };

  /** @param {() => void} cancel */
  const reject = (cancel) => {
    const reason = h("input", {});
    const submit = () => decide({ type: "reject", reason: reason.value.trim() || "no reason given" }, "Rejected");
    return inlineForm({ label: "Reject", look: "danger", submit, cancel }, field("Reason (optional)", reason));
  };
  /** @param {() => void} cancel */
  const edit = (cancel) =>
    editor(ask.thread, graph, {
      label: "Approve with edits",
      save: (update) => decide({ type: "approve", edit: update }, "Approved with edits"),
      cancel,
    });
  /** @param {() => void} cancel */
  const happened = (cancel) => {
    const result = h("textarea", { class: "code", rows: 2 }, "null");
    const submit = async () => decide({ type: "happened", value: parseTyped(result.value) }, "Recorded as done");
    return inlineForm(
      { label: "It happened", submit, cancel },
      field("What the step would have returned, as JSON", result),
    );
  };

  const choices =
    ask.kind === "gate"
      ? [
          direct("Approve", { type: "approve" }, "Approved", "primary"),
          canEdit(graph) && ask.parts[0].subgraph.length === 0 && opener("Edit…", edit),
          opener("Reject…", reject, "danger"),
        ]
      : [
          opener("It happened…", happened),
          direct("It did not: run it again", { type: "did_not_happen" }, "Recorded as not done"),
        ];
  const buttons = h("div", { class: "inline-form" }, h("div", { class: "actions" }, choices), problem.element);
  element.append(buttons);
  return element;
}

/**
 * Whether an answer is text or JSON is never guessed: `42` can be either.
 * @param {(value: unknown) => Promise<void>} answer
 */
function answerForm(answer) {
  const text = h("textarea", { rows: 1, required: true, "aria-label": "Your answer", placeholder: "Your answer" });
  const isJson = h("input", { type: "checkbox" });
  const submit = async () => answer(isJson.checked ? parseTyped(text.value) : text.value);
  const form = inlineForm({ label: "Answer", submit }, text);
  form.querySelector(".actions")?.append(h("label", { class: "choice" }, isJson, "Read it as JSON"));
  return form;
}
