import assert from "node:assert/strict";
import { press, reaches, read, scenario, sees } from "./harness.js";

/** @type {(page: import("./harness.js").Page) => Promise<string[]>} */
const edgesTaken = (page) =>
  page
    .locator(".canvas .taken")
    .evaluateAll((edges) => edges.map(({ dataset }) => `${dataset.from} ${dataset.to}`).sort());

scenario("threads are listed by status", async (world) => {
  const page = await world.open();
  await press(page, "Failed 1");
  await page.locator('.thread-row[data-status="paused"]').first().waitFor({ state: "detached" });
  assert.deepEqual(await page.locator(".thread-row strong").allTextContents(), ["refund-1038"]);
  await page.locator(".thread-row").click();
  await sees(page.locator(".notice"), "there is nothing to refund");
  await page.locator('[data-node="assess"][data-now="failed"]').waitFor();
});

scenario("the page follows the system's theme until it is told otherwise", async (world) => {
  const page = await world.visit((await world.serve()).url, { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128);
  assert(await isDark());
  await press(page, "Switch between light and dark");
  await page.reload();
  await sees(page, "Nothing is waiting");
  assert(!(await isDark()));
});

scenario("the graph shows the path through loops and a subgraph, and as of any step", async (world) => {
  const page = await world.open("#thread=brief-tidal-power");
  await page.locator('[data-node="publish"][data-now="paused"]').waitFor();
  const outer = ["__start__ plan", "plan search", "search review", "review plan", "review write", "write publish"];
  assert.deepEqual(await edgesTaken(page), [...outer, "__start__ polish", "polish polish", "polish __end__"].sort());
  assert.equal(await page.locator('[data-node="polish"] .count').textContent(), "×3");

  const step = page.locator(".step", { hasText: "search" }).last();
  assert.match(await step.innerText(), /2,450 tok\s+\$0\.0107\s+[\d.]+ m?s/);
  await step.click();
  await sees(page, "up to step 2");
  assert.deepEqual(await edgesTaken(page), outer.slice(0, 3));
  assert.deepEqual(await step.locator("ins").first().textContent(), "Sources on tidal power costs");
  assert.equal(await step.locator(".call").count(), 2);
});

scenario("a run in another process is followed live", async (world) => {
  const page = await world.open("#thread=relay");
  await sees(page, "No such thread");
  const relay = world.start("relay");
  await page.locator('[data-node="first"][data-now="running"]').waitFor();
  relay.stdin.write("\n");
  await page.locator('[data-node="second"][data-now="running"]').waitFor();
  await sees(page.locator(".steps"), "first");
  relay.stdin.write("\n");
  await reaches(page, "done");
  await page.locator('.taken[data-to="__end__"]').waitFor({ state: "attached" });
});

scenario("a fork runs on from its step, with an edit, and leaves its parent alone", async (world) => {
  const page = await world.open("#thread=refund-1037");
  await page.locator(".step > summary", { hasText: "assess" }).click();
  await press(page, "Fork from here");
  await page.getByLabel("The new thread's id").fill("refund-1041");
  await press(page, "Fork");
  await sees(page.getByRole("alert"), /exist/);
  await page.getByLabel("The new thread's id").fill("what if/2?");
  await press(page, "Fork");
  await sees(page, "forked from refund-1037");

  await page.getByRole("link", { name: "State" }).click();
  await press(page, "Edit…");
  await page.getByRole("combobox").selectOption("cents");
  await page.getByLabel("Update, as JSON").fill("400");
  await press(page, "Save");
  await sees(page.locator(".value"), /^400$/);
  await page.getByRole("link", { name: "Timeline" }).click();
  await press(page, "Continue");
  await reaches(page, "done");
  assert.deepEqual((await read(page, "state?id=what if/2%3F")).values.trail, ["assessed", "sent 400 to 7"]);
  assert.deepEqual((await read(page, "state?id=refund-1037")).values.trail, ["assessed", "sent 1250 to 7"]);
});

scenario("a fork asks anew at its gate, and continuing never approves", async (world) => {
  const page = await world.open("#thread=refund-1041");
  await press(page, "Approve");
  await reaches(page, "done");
  await page.getByText("Paused at pay_out").click();
  await press(page, "Fork from here");
  await page.getByLabel("The new thread's id").fill("again");
  await press(page, "Fork");
  await sees(page.getByRole("article", { name: "in again" }), "Refund $189.00?");
  const { pause } = await read(page, "thread?id=again");
  await page.request.post(new URL("inspector/api/continue", page.url()).href, { data: { id: "again" } });
  await page.reload();
  await reaches(page, "paused");
  assert.deepEqual((await read(page, "thread?id=again")).pause.gates, pause.gates);
});

scenario("a chat streams its reply, shows its calls, and asks in place", async (world) => {
  const page = await world.open();
  await press(page, "New chat");
  const log = page.getByRole("log");
  const replies = await log.evaluateHandle((element) => {
    const seen = new Set();
    const note = () => seen.add(element.querySelector(".message.ai:last-child > .text")?.textContent);
    new MutationObserver(note).observe(element, { childList: true, subtree: true });
    return seen;
  });
  const say = async (/** @type {string} */ text) => {
    await page.getByRole("textbox", { name: "Message" }).fill(text);
    await page.keyboard.press("Enter");
  };

  await say("Find my notes on rye");
  await sees(log, "of 412 words.");
  assert(await replies.evaluate((seen) => seen.has("I found one ")));
  await log.getByText("search_notes").click();
  await sees(log.locator(".call"), /Old rye draft/);
  await reaches(page, "done");

  await say("Delete my note on rye");
  await sees(log, "Delete the note “Old rye draft”?");
  await page.route("**/runs/stream", (route) => route.abort(), { times: 1 });
  await say("Never mind");
  await sees(page.locator(".chat"), "The server does not answer");
  assert.equal(await page.getByRole("textbox", { name: "Message" }).inputValue(), "Never mind");
  await press(log, "Approve");
  await sees(log, "Done. That note is gone.");
  assert(await replies.evaluate((seen) => seen.has("Done. That ")));

  await page.reload();
  await sees(log, "Done. That note is gone.");
  assert.deepEqual(await log.locator(".human").allTextContents(), ["Find my notes on rye", "Delete my note on rye"]);
});

scenario("everything is done from the keyboard, with the focus in sight", async (world) => {
  const page = await world.open();
  await sees(page, "Refund $189.00?");
  const focused = page.locator(":focus");
  const tabTo = async (/** @type {RegExp} */ label) => {
    for (let presses = 0; presses < 80; presses++) {
      await page.keyboard.press("Tab");
      if ((await focused.count()) === 0) continue;
      assert.equal(await focused.evaluate((it) => getComputedStyle(it).outlineStyle), "solid");
      if (label.test(await focused.innerText())) return;
    }
    assert.fail(`Tab does not reach ${label}`);
  };
  await tabTo(/^brief-tidal-power/);
  for (const key of ["End", "ArrowUp", "Home", "Enter"]) await page.keyboard.press(key);
  await sees(page, "Path of run 1");
  await tabTo(/^Reject…/);
  await page.keyboard.press("Enter");
  await page.getByLabel("Reason").and(focused).waitFor();
  await page.keyboard.press("Escape");
  assert.equal(await focused.innerText(), "Reject…");
  for (const key of ["Shift+Tab", "Shift+Tab", "Enter"]) await page.keyboard.press(key);
  await reaches(page, "done");
  await page.getByRole("article").waitFor({ state: "detached" });
  await sees(page.locator(".steps"), "approved");
  await tabTo(/publish/);
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await sees(page, "up to step 7");
});
