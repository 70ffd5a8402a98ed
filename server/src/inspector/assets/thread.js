// One thread: its heading, its graph, and its tabs.

/** @import { Overview, Row, Thread, View } from "./types.js" */

import { Refusal, read } from "./api.js";
import { chatTab } from "./chat.js";
import { fill, h } from "./dom.js";
import { cost, duration, number, plural, tokens } from "./format.js";
import { graphPane } from "./graph.js";
import { emptyState, problemLine, statusBadge } from "./parts.js";
import { latestOnly, poll, refresh } from "./poll.js";
import { link } from "./route.js";
import { standing } from "./standing.js";
import { stateTab } from "./state.js";
import { justAfter, timelineTab } from "./timeline.js";

/**
 * @param {string} id
 * @param {string | undefined} newIn The graph of a chat that may not have begun.
 * @param {Overview} overview
 * @param {AbortSignal} signal
 * @returns {View<import("./route.js").Route>}
 */
export function threadView(id, newIn, overview, signal) {
  const [element, header] = [h("div", { class: "thread" }), h("header")];
  const [tabBar, panel] = [
    h("nav", { class: "tabs", "aria-label": "Views" }),
    h("div", { class: "panel", tabindex: -1 }),
  ];
  const [problem, graph, latest] = [problemLine(), graphPane(signal), latestOnly()];
  /** @type {Map<string, View<Thread> & {enter?(): void}>} */
  const tabs = new Map();
  /** @type {Thread | undefined} */
  let thread;
  /** @type {Row | undefined} */
  let opened;
  let [wanted, seen, isDrawn] = ["", "", false];

  const tab = () => tabs.get(wanted) ?? tabs.get("timeline");

  /** @param {string} name The thread's graph. */
  function build(name) {
    const now = standing(id, overview, signal);
    const open = (/** @type {Row | undefined} */ row) => {
      opened = row;
      problem.attempt(markPath);
    };
    const served = overview.graphs.find((it) => it.name === name);
    tabs.set("timeline", timelineTab(id, now, open));
    tabs.set("state", stateTab(id, served));
    if (served?.chats) tabs.set("chat", chatTab(id, name, now, signal));
    const title = (/** @type {string} */ it) => it[0].toUpperCase() + it.slice(1);
    fill(
      tabBar,
      [...tabs.keys()].map((it) =>
        h("a", { href: link({ thread: id, graph: newIn, tab: it }), "data-tab": it }, title(it)),
      ),
    );
    fill(
      element,
      header,
      problem.element,
      h("div", { class: "panes" }, graph.element, h("section", { class: "detail" }, tabBar, panel)),
    );
    showTab();
    // A large graph takes a while to lay out, and the tabs do not wait for it.
    graph.load(name).then((loaded) => {
      isDrawn = loaded;
      problem.attempt(markPath);
    });
  }

  function showTab() {
    for (const it of tabBar.querySelectorAll("a"))
      it.ariaCurrent = tabs.get(it.dataset.tab ?? "") === tab() ? "page" : null;
    fill(panel, tab()?.element);
    tab()?.enter?.();
    seen = "";
  }

  async function markPath() {
    const found = isDrawn && (await latest(read("path", { id, before: opened && justAfter(opened.id) })));
    if (!found || !thread) return;
    const part = found.only_last === null ? "Path" : `Last ${plural(found.only_last, "step")}`;
    const until = opened ? (opened.step > 0 ? `, up to step ${number(opened.step)}` : ", at its start") : "";
    graph.mark(found.path, opened ? "past" : thread.status, `${part} of run ${found.run}${until}`);
  }

  async function tick() {
    thread = await read("thread", { id }).catch((error) => {
      if (error instanceof Refusal && error.status === 404) return undefined;
      throw error;
    });
    const name = thread?.graph ?? newIn;
    if (name === undefined) {
      tabs.clear();
      fill(element, emptyState("list", "No such thread", `There is no thread “${id}” that you can see.`));
      return 3000;
    }
    const look = JSON.stringify(thread ?? null);
    const isNews = look !== seen || tabs.size === 0;
    if (isNews) fill(header, heading(id, name, thread));
    if (tabs.size === 0) build(name);
    if (thread && isNews) await Promise.all([tab()?.update(thread), opened ?? markPath()]);
    seen = look;
    return thread?.status === "running" ? 300 : 1000;
  }

  element.append(problem.element);
  poll(signal, tick, (error) => problem.show(error instanceof Refusal && error.status === 0 ? null : error));
  return {
    element,
    update(route) {
      wanted = route.tab ?? "";
      showTab();
      refresh();
    },
  };
}

/** @type {(id: string, graph: string, thread: Thread | undefined) => HTMLElement[]} */
function heading(id, graph, thread) {
  const { parent, usage = {} } = thread ?? {};
  const from =
    parent && parent.thread !== id
      ? [" · forked from ", h("a", { href: link({ thread: parent.thread }) }, parent.thread)]
      : [];
  const title = h("div", { class: "title" }, h("h1", {}, id), thread && statusBadge(thread.status));
  /** @type {[string, number | undefined, (amount: number) => string][]} */
  const totals = [
    ["Steps", usage.steps, number],
    ["Run time", usage.running_ms, duration],
    ["Model calls", usage.model_calls, number],
    ["Tool calls", usage.tool_calls, number],
    ["Tokens", tokens(usage), number],
    ["Cost", usage.nanodollars, cost],
  ];
  const shown = totals.map(
    ([label, amount, words]) => !!amount && h("div", {}, h("dt", {}, label), h("dd", {}, words(amount))),
  );
  return [h("div", {}, title, h("p", { class: "muted" }, graph, from)), h("dl", { class: "totals" }, shown)];
}
