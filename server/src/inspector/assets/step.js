// What happened on the way to one checkpoint, and forking from it.

/** @import { Activity, Delta, Row } from "./types.js" */
/** @import { Child } from "./dom.js" */

import { call, read } from "./api.js";
import { fill, focusIn, h } from "./dom.js";
import { cost, date, number, tokens } from "./format.js";
import { icon } from "./icons.js";
import { button, field, inlineForm, problemLine } from "./parts.js";
import { promptView } from "./prompt.js";
import { freshId, go } from "./route.js";
import { inPieces, longText, valueView } from "./value.js";

/**
 * @param {string} id The thread.
 * @param {Row} row
 * @param {string} before The cursor at which this checkpoint comes first.
 */
export function stepView(id, row, before) {
  const [happened, extra, problem] = [h("div", { class: "happened" }), h("div"), problemLine()];
  problem.attempt(async () => {
    const step = await read("step", { id, before });
    const changes =
      section("State changes", step.changes, change) || h("p", { class: "muted" }, "The state did not change.");
    fill(happened, activityView(step), changes);
  });

  const showState = async () => fill(extra, valueView((await read("state", { id, at: row.id })).values));
  const showFork = () => {
    const name = h("input", { value: freshId(`${id.slice(0, 60)}-fork`), required: true });
    const submit = async () => {
      const into = name.value.trim();
      await call("inspector/api/fork", { id, at: row.id, into });
      go({ thread: into });
    };
    const cancel = () => {
      fill(extra);
      fork.focus();
    };
    const warning = h(
      "p",
      { class: "muted" },
      "Later work runs again in the fork, effects included. No approval carries over.",
    );
    fill(extra, inlineForm({ label: "Fork", submit, cancel }, field("The new thread's id", name), warning));
    focusIn(extra);
  };
  const fork = button([icon("fork"), "Fork from here"], showFork);
  const about = h("span", { class: "muted" }, `${row.id} · ${date(row.time)}`);
  const actions = h(
    "div",
    { class: "actions" },
    fork,
    button("Whole state", () => problem.attempt(showState)),
    about,
  );
  return h("div", { class: "inside" }, happened, actions, problem.element, extra);
}

/** @type {(activity: Activity, when?: string) => Child[]} */
export function activityView({ calls, decisions, errors }, when = "") {
  const failures = errors.filter(({ node }) => node !== null || !when);
  return [
    section(`Decisions ${when}`, decisions, decision),
    section(`Calls ${when}`, calls, callMade),
    section(`Errors ${when}`, failures, ({ node, error }) =>
      h("p", { class: "problem" }, node && `${node}: `, longText(error)),
    ),
  ];
}

/** @type {<T>(title: string, items: T[], render: (item: T) => HTMLElement) => HTMLElement | false} */
const section = (title, items, render) =>
  items.length > 0 && inPieces(h("section", {}, h("h3", {}, title)), items, render);

/** @param {Delta} delta */
function change(delta) {
  /** @type {(look: "added" | "removed", value: unknown) => HTMLElement} */
  const side = (look, value) => h(look === "added" ? "ins" : "del", {}, valueView(value, 3));
  const path = delta.path
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const element = h(
    "div",
    { class: "change" },
    h("code", {}, path.join(" › ")),
    "old" in delta && side("removed", delta.old),
    "value" in delta && side("added", delta.value),
  );
  return delta.op === "append" ? inPieces(element, delta.items, (item) => side("added", item)) : element;
}

/** @param {Activity["calls"][number]} made */
function callMade({ kind, name, node, usage, result }) {
  const used = [
    tokens(usage) > 0 && `${number(usage.input_tokens ?? 0)} in, ${number(usage.output_tokens ?? 0)} out`,
    usage.nanodollars && cost(usage.nanodollars),
  ];
  const summary = h(
    "summary",
    { title: `A ${kind}, called by ${node}` },
    icon(kind),
    h("code", {}, name),
    h("span", { class: "muted" }, used.filter(Boolean).join(" · ")),
  );
  const details = h("details", { class: "call" }, summary);
  const body = () => (result === null ? h("p", { class: "muted" }, "No result was recorded.") : valueView(result, 3));
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}

/** @param {Activity["decisions"][number]} made */
function decision({ node, shown, ruling, value, by, at }) {
  const who = [h("b", {}, ruling.replaceAll("_", " ")), by && ` by ${by}`, " at ", h("code", {}, node)];
  const line = h("p", { title: date(at) }, who);
  return h(
    "div",
    { class: "decision" },
    line,
    shown === null ? [] : promptView(shown),
    value !== undefined && valueView(value),
  );
}
