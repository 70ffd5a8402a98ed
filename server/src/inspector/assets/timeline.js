// A thread's checkpoints, newest first. It holds one page, and a slider reaches any other.

/** @import { Row, Thread, View } from "./types.js" */

import { read } from "./api.js";
import { fill, h, reconcile } from "./dom.js";
import { cost, date, duration, number, plural, tally, tokens } from "./format.js";
import { icon } from "./icons.js";
import { button, problemLine, withArrowKeys } from "./parts.js";
import { latestOnly } from "./poll.js";
import { activityView, stepView } from "./step.js";

/**
 * The cursor of a page that starts with this checkpoint. An id is a log entry and a position in it.
 * @param {string} checkpoint
 */
export const justAfter = (checkpoint) => checkpoint.replace(/\d+$/, (position) => `${Number(position) + 1}`);

const entryOf = (/** @type {string} */ checkpoint) => Number.parseInt(checkpoint, 10);

/**
 * @param {string} id
 * @param {import("./standing.js").Standing} standing
 * @param {(row: Row | undefined) => void} onOpen
 * @returns {View<Thread> & {enter(): void}}
 */
export function timelineTab(id, standing, onOpen) {
  /** @type {string[]} The cursors that led to this page. With none, it follows the run. */
  let trail = [];
  /** @type {string | null} */
  let olderPage = null;
  /** @type {string | undefined} */
  let opened;
  let underWay = "";
  const [problem, latest] = [problemLine(), latestOnly()];
  const list = withArrowKeys(h("ol", { class: "steps", "aria-label": "Timeline" }), ".step > summary");
  const sinceThen = h("div", { class: "under-way" });

  /** @param {string[]} cursors */
  const turn = (cursors) => {
    [trail, opened] = [cursors, undefined];
    onOpen(undefined);
    problem.attempt(load);
  };
  const slider = h("input", { type: "range", min: 1, "aria-label": "Place in the history" });
  slider.addEventListener("change", () => turn(slider.value === slider.max ? [] : [`${slider.valueAsNumber + 1}.0`]));
  const older = button("Older", () => olderPage && turn([...trail, olderPage]), "quiet");
  const back = button("Latest", () => trail.length > 0 && turn(trail.slice(0, -1)), "quiet");
  const pager = h("div", { class: "pager", hidden: true }, older, slider, back);

  async function load() {
    const page = await latest(read("timeline", { id, before: trail.at(-1) }));
    if (!page) return;
    const newest = page.rows.length > 0 ? entryOf(page.rows[0].id) : 1;
    // A step that is being read does not slide off the page.
    if (opened && !page.rows.some((row) => row.id === opened)) {
      trail = [justAfter(opened)];
      return load();
    }
    olderPage = page.older;
    pager.hidden = !page.older && trail.length === 0;
    older.ariaDisabled = `${!page.older}`;
    back.ariaDisabled = `${trail.length === 0}`;
    fill(back, trail.length > 1 ? "Newer" : "Latest");
    if (trail.length === 0) slider.max = `${newest}`;
    if (!slider.matches(":active")) slider.value = `${newest}`;
    reconcile(list, page.rows, (row) => row.id, item);
    const longest = Math.max(1, ...page.rows.map((row) => row.duration_ms));
    list.style.setProperty("--longest", `${longest}`);
    const look = JSON.stringify(page.latest);
    if (look !== underWay) fill(sinceThen, activityView(page.latest, "since the last checkpoint"));
    underWay = look;
  }

  /** @param {Row} row */
  function item(row) {
    const details = h("details", { class: `step ${row.failed ? "failed" : row.kind}`, name: "step" }, summary(row));
    details.addEventListener("toggle", () => {
      if (!details.open && opened !== row.id) return;
      opened = details.open ? row.id : undefined;
      onOpen(details.open ? row : undefined);
      if (details.children.length === 1) details.append(stepView(id, row, justAfter(row.id)));
    });
    return h("li", {}, details);
  }

  const element = h("div", { class: "timeline" }, pager, problem.element, sinceThen, list);
  return {
    element,
    enter: () => element.prepend(standing.element),
    update(thread) {
      standing.update(thread);
      return trail.length === 0 && load();
    },
  };
}

/** @param {Row} row */
function title({ kind, run, ran, next }) {
  const titles = {
    step: h("code", {}, tally(ran)),
    input: `Run ${number(run)} started`,
    pause: next.length > 0 ? `Paused at ${tally(next)}` : "Paused",
    diversion: `Diverted to ${tally(next) || "the end"}`,
    edit: "State edited",
    branch: "Branched",
  };
  return titles[kind];
}

/** @param {Row} row */
function summary(row) {
  const { usage, duration_ms } = row;
  /** @type {(name: import("./icons.js").Icon, count: number | undefined, noun: string) => HTMLElement | false} */
  const calls = (name, count, noun) =>
    !!count && h("span", { title: plural(count, noun), role: "img" }, icon(name), count);
  const bar = h("span", { class: "bar" });
  bar.style.setProperty("--ms", `${duration_ms}`);
  return h(
    "summary",
    { title: date(row.time) },
    h("span", { class: "number" }, row.kind === "step" && number(row.step)),
    h("span", { class: "dot" }),
    h(
      "span",
      { class: "what" },
      h("strong", {}, title(row)),
      row.rulings.map((ruling) => h("em", { class: ruling }, ruling.replaceAll("_", " "))),
      h("span", { class: "fields" }, row.fields.join(", ")),
    ),
    h(
      "span",
      { class: "used" },
      calls("model", usage.model_calls, "model call"),
      calls("tool", usage.tool_calls, "tool call"),
      tokens(usage) > 0 && h("span", { class: "tokens" }, `${number(tokens(usage))} tok`),
      !!usage.nanodollars && h("span", {}, cost(usage.nanodollars)),
    ),
    h("span", { class: "time" }, row.kind === "step" || duration_ms > 0 ? [duration(duration_ms), bar] : []),
  );
}
