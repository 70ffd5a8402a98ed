import assert from "node:assert/strict";
import { cardOf, press, reaches, read, scenario, sees } from "./harness.js";

/** @type {(page: import("./harness.js").Page, thread: string) => Promise<string[]>} */
const trail = async (page, thread) => (await read(page, `state?id=${thread}`)).values.trail;

scenario("a paused delete is approved from the inbox, and its run finishes", async (world) => {
  const page = await world.open();
  const card = cardOf(page, "tidy-notes");
  await sees(card, "Delete the note “Old budget draft”?");
  await sees(card.locator(".proposals"), "delete_note");
  await press(card, "Approve");
  await sees(card, "Done");

  await card.getByRole("link").click();
  await reaches(page, "done");
  await page.locator('.visited[data-node="__end__"]').waitFor();
  await page.locator(".step > summary", { hasText: "approved" }).click();
  await sees(page, "approved by local");
  await page.locator(".step > summary", { hasText: "tools" }).first().click();
  await page.locator(".call", { hasText: "delete_note" }).click();
  await sees(page.locator(".call[open]"), "deleted");
});

scenario("a rejection takes the gate's way out, with its reason", async (world) => {
  const page = await world.open();
  const card = cardOf(page, "refund-1041");
  await press(card, "Reject…");
  await card.getByLabel("Reason").fill("Outside the return window");
  await press(card, "Reject");
  await sees(card, "Done");
  assert.deepEqual(await trail(page, "refund-1041"), ["assessed", "declined"]);

  await card.getByRole("link").click();
  await page.locator(".step > summary", { hasText: "rejected" }).click();
  await sees(page, "Outside the return window");
  assert.deepEqual(await page.locator(".canvas .exceptional.taken").allTextContents(), ["rejected"]);
  assert.equal(await page.locator('.visited[data-node="pay_out"]').count(), 0);
});

scenario("an edit updates the fields that were filled in, and a bad one changes nothing", async (world) => {
  const page = await world.open();
  const card = cardOf(page, "refund-1041");
  await press(card, "Edit…");
  const [name, value] = [card.getByRole("combobox"), card.getByRole("textbox")];
  await name.selectOption("cents");
  for (const [bad, problem] of /** @type {const} */ ([
    ["{", /not JSON/],
    ['"many"', /cents/],
  ])) {
    await value.fill(bad);
    await press(card, "Approve with edits");
    await sees(card.getByRole("alert"), problem);
  }
  await value.fill("9000");
  await name.selectOption("trail");
  await value.fill('["checked"]');
  await press(card, "Approve with edits");
  await sees(card, "Done");
  assert.deepEqual(await trail(page, "refund-1041"), ["assessed", "checked", "sent 9000 to 7"]);
});

scenario("a question is asked again until its answer has the right type", async (world) => {
  const page = await world.open();
  const open = cardOf(page, "refund-1040").and(page.locator(":not(.settled)"));
  await open.getByLabel("Your answer").fill("savings");
  await press(open, "Answer");
  await sees(open, /invalid type/);
  await open.getByLabel("Your answer").fill("savings");
  await press(open, "Answer");
  await cardOf(page, "refund-1040").nth(2).waitFor();
  await open.getByLabel("Your answer").fill("12");
  await open.getByLabel("Read it as JSON").check();
  await press(open, "Answer");
  await sees(cardOf(page, "refund-1040").last(), "Done");
  assert.deepEqual(await trail(page, "refund-1040"), ["assessed", "sent 3100 to 12"]);
});

scenario("a question that is out of sight for a while keeps its half-typed answer", async (world) => {
  const page = await world.open("#thread=refund-1040");
  await page.getByLabel("Your answer").fill("half");
  const running = { ...(await read(page, "thread?id=refund-1040")), status: "running", pause: null };
  await page.route("**/api/thread?*", (route) => route.fulfill({ json: running }));
  await sees(page, "This no longer waits");
  await page.unroute("**/api/thread?*");
  await page.getByLabel("Your answer").waitFor();
  assert.equal(await page.getByLabel("Your answer").inputValue(), "half");
});

scenario("a doubt is settled either way", async (world) => {
  const page = await world.open();
  const cards = cardOf(page, "refund-1039");
  await sees(cards, "the bank did not answer");
  await press(cards, "It did not: run it again");
  await press(cards.nth(1), "It happened…");
  await cards.getByRole("textbox").fill('"sent by hand"');
  await press(cards.nth(1), "It happened");
  await sees(cards.nth(1), /^Done$/);
  assert.deepEqual(await trail(page, "refund-1039"), ["assessed", "sent by hand"]);
});

scenario("a decision is held to the pause that was shown", async (world) => {
  const late = await world.open();
  await cardOf(late, "refund-1041").waitFor();
  await late.route("**/api/inbox*", (route) => route.abort());

  const editing = await world.visit(`${late.url()}#thread=refund-1041&tab=state`);
  await press(editing, "Edit…");
  await editing.getByRole("combobox").selectOption("cents");
  await editing.getByLabel("Update, as JSON").fill("999900");
  await press(editing, "Save");
  await sees(editing.locator(".value"), "999900");

  await press(cardOf(late, "refund-1041"), "Approve");
  await sees(late, "The thread has changed since this was shown. Your decision was not recorded.");
  await late.unroute("**/api/inbox*");
  await sees(cardOf(late, "refund-1041").nth(1), "Refund $9999.00?");
  assert.deepEqual(await trail(late, "refund-1041"), ["assessed"]);
});

scenario("what is decided elsewhere says so, and no card moves", async (world) => {
  const watching = await world.open();
  const below = await cardOf(watching, "tidy-notes").boundingBox();
  await press(cardOf(await world.visit(watching.url()), "brief-tidal-power"), "Approve");
  const stale = cardOf(watching, "brief-tidal-power");
  await sees(stale, "This no longer waits");
  assert.equal(await stale.getByRole("button").count(), 0);
  assert.deepEqual(await cardOf(watching, "tidy-notes").boundingBox(), below);
  await press(watching, "Clear settled");
  await stale.waitFor({ state: "detached" });
});
