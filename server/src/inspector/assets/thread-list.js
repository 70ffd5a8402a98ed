// Threads by status, the most recently written first, a page at a time.

/** @import { Cursor, Overview, Status, ThreadInfo } from "./types.js" */

import { read } from "./api.js";
import { fill, h, reconcile } from "./dom.js";
import { number, STATUSES } from "./format.js";
import { button, emptyState, moment, withArrowKeys } from "./parts.js";
import { latestOnly, refresh } from "./poll.js";
import { go, link } from "./route.js";

export function threadList() {
  /** @type {Status | undefined} */
  let status;
  /** @type {Cursor[]} The pages that led to this one. */
  let turned = [];
  /** @type {string | undefined} */
  let selected;
  const latest = latestOnly();

  const filters = h("div", { class: "filters", role: "group", "aria-label": "Status" });
  const list = withArrowKeys(h("ul", { "aria-label": "Threads" }), "a");
  const [paging, nothing] = [h("div", { class: "actions" }), h("div")];
  const rows = h("div", { class: "rows" }, list, nothing, paging);
  const wanted = h("input", {
    placeholder: "Open a thread by id",
    "aria-label": "Open a thread by id",
    required: true,
  });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ thread: wanted.value.trim() });
    wanted.value = "";
  };

  /** @type {(chosen: Status | undefined, pages: Cursor[]) => void} */
  const turn = (chosen, pages) => {
    [status, turned, rows.scrollTop] = [chosen, pages, 0];
    refresh();
  };

  /** @param {string | undefined} thread */
  const select = (thread) => {
    selected = thread;
    for (const row of list.querySelectorAll("a")) row.ariaCurrent = row.dataset.id === thread ? "page" : null;
  };

  /** @param {Overview["counts"]} counts */
  function showFilters(counts) {
    const present = /** @type {Status[]} */ (Object.keys(STATUSES)).filter((it) => counts[it] || it === status);
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const choices = [undefined, ...present].map((it) => ({
      it,
      on: it === status,
      count: it ? (counts[it] ?? 0) : total,
    }));
    reconcile(
      filters,
      choices,
      ({ it }) => it ?? "all",
      ({ it, on, count }) =>
        h(
          "button",
          { "aria-pressed": `${on}`, "data-status": it, click: () => turn(it, []) },
          `${it ? STATUSES[it] : "All"} `,
          h("b", {}, number(count)),
        ),
    );
  }

  /** @param {Overview} overview */
  async function update({ counts }) {
    showFilters(counts);
    const last = turned.at(-1);
    const page = await latest(read("threads", { status, ...last }));
    if (!page) return;
    reconcile(list, page.threads, (thread) => thread.id, row);
    select(selected);
    const hint = status ? `None is ${STATUSES[status].toLowerCase()} now.` : "Each run's thread appears here.";
    fill(nothing, page.threads.length === 0 && emptyState("list", "No threads", hint));
    const turns = [
      ...(last ? [{ label: "Newer", to: turned.slice(0, -1) }] : []),
      ...(page.older ? [{ label: "Older", to: [...turned, page.older] }] : []),
    ];
    reconcile(
      paging,
      turns,
      ({ label }) => label,
      ({ label, to }) => button(label, () => turn(status, to), "quiet"),
    );
  }

  const element = h("section", { class: "threads" }, h("form", { submit }, wanted), filters, rows);
  return { element, update, select };
}

/** @param {ThreadInfo} thread */
function row({ id, graph, status, updated_at }) {
  const attributes = {
    class: "thread-row",
    href: link({ thread: id }),
    title: id,
    "data-id": id,
    "data-status": status,
  };
  const about = h("span", {}, `${graph} · ${STATUSES[status]}`);
  return h("li", {}, h("a", attributes, h("strong", {}, id), moment(updated_at), about));
}
