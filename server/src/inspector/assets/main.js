// Starts the page, and shows the view that the address names.

/** @import { Overview, View } from "./types.js" */
/** @import { Route } from "./route.js" */

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { inboxView } from "./inbox.js";
import { button, problemLine } from "./parts.js";
import { poll } from "./poll.js";
import { current } from "./route.js";
import { sidebar } from "./sidebar.js";
import { signIn } from "./sign-in.js";
import { threadView } from "./thread.js";

start();

function start() {
  const session = new AbortController();
  const { signal } = session;
  const askForKey = () => {
    session.abort();
    signIn();
  };
  addEventListener("unauthorized", askForKey, { signal });

  const offline = problemLine();
  offline.element.classList.add("offline");
  fill(document.body, offline.element);
  /** @type {ReturnType<typeof sidebar> | undefined} */
  let side;
  const tick = async () => {
    const overview = await read("overview");
    side ??= open(overview, signal);
    await side.update(overview);
    return 1500;
  };
  poll(signal, tick, offline.show);
}

/** @type {(overview: Overview, signal: AbortSignal) => ReturnType<typeof sidebar>} */
function open(overview, signal) {
  const main = h("main", { tabindex: -1 });
  const side = sidebar(overview, signal);
  const shell = h("div", { class: "shell" }, side.element, main);
  document.body.prepend(
    button("Skip to the content", () => main.focus(), "skip"),
    shell,
  );

  /** @type {{thread: string | undefined, view: View<Route>, life: AbortController} | undefined} */
  let shown;
  const navigate = () => {
    const route = current();
    if (!shown || shown.thread !== route.thread) {
      shown?.life.abort();
      const [life, wasInMain] = [new AbortController(), main.contains(document.activeElement)];
      const lasting = AbortSignal.any([signal, life.signal]);
      const view = route.thread
        ? threadView(route.thread, route.graph, overview, lasting)
        : inboxView(overview, lasting);
      shown = { thread: route.thread, view, life };
      fill(main, view.element);
      if (wasInMain) main.focus();
    }
    shown.view.update(route);
    side.navigate(route);
    shell.dataset.view = route.view ?? "";
    document.title = `${route.thread ?? "Inbox"} · Throughline`;
  };
  addEventListener("hashchange", navigate, { signal });
  navigate();
  return side;
}
