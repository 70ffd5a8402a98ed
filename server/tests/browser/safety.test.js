import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { cardOf, press, read, scenario, sees } from "./harness.js";

const MARKUP = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script><b>bold</b>`;

scenario("a state full of HTML shows as text, and a long number keeps its digits", async (world) => {
  const page = await world.open();
  const showsText = async (/** @type {import("./harness.js").Locator} */ part) => {
    await sees(part, MARKUP);
    await sees(part, "18446744073709551615");
    assert.equal(await page.locator("main :is(img, script, i), .threads i, .value b").count(), 0);
  };
  await showsText(cardOf(page, "<i>markup</i>"));
  await page.locator(".thread-row", { hasText: "<i>markup</i>" }).click();
  await page.locator(".step > summary", { hasText: "Run 1" }).click();
  await showsText(page.locator(".step[open]"));
  await page.getByRole("link", { name: "State" }).click();
  await showsText(page.locator(".state"));
  assert.equal(await page.title(), "<i>markup</i> · Throughline");
});

scenario("every file is served, under a policy that allows no other origin and no frame", async (world) => {
  const page = await world.open();
  const files = (await readdir(new URL("../../src/inspector/assets", import.meta.url))).filter(
    (it) => !/\.(ts|html)$/.test(it),
  );
  for (const path of ["", ...files.map((file) => `/assets/${file}`)]) {
    const response = await page.request.get(page.url() + path);
    assert.equal(response.status(), 200, path);
    assert.match(response.headers()["content-security-policy"], /^default-src 'none'.*frame-ancestors 'none'/);
    assert.doesNotMatch(response.headers()["content-security-policy"], /unsafe|\*|http/);
  }
  await assert.rejects(
    page.evaluate(() => Object.assign(document.body, { innerHTML: "<b></b>" })),
    /TrustedHTML/,
  );
  world.faults = world.faults.filter((fault) => !fault.includes("TrustedHTML"));
});

scenario("under a prefix and behind a key, it asks for the key and then works", async (world) => {
  const page = await world.open("/", "--mounted", "--key");
  const tryKey = async (/** @type {string} */ key) => {
    await page.getByLabel("API key").fill(key);
    await page.keyboard.press("Enter");
  };
  await tryKey("wrong");
  await sees(page, "did not accept that key");
  await tryKey(" showcase-key ");
  await press(cardOf(page, "tidy-notes"), "Approve");
  await sees(cardOf(page, "tidy-notes"), "Done");
  await cardOf(page, "tidy-notes").getByRole("link").click();
  await page.getByRole("link", { name: "Chat" }).click();
  await page.reload();
  await sees(page, "That note is gone");
  await press(page, "Forget the key");
  await sees(page, "This server needs a key");
});

scenario("the server's own address leads to the page, wherever it is mounted", async (world) => {
  for (const flags of [[], ["--mounted"]]) {
    const { url } = await world.serve(...flags);
    assert.equal((await fetch(url.replace("/inspector", ""))).url, url);
  }
});

scenario("a user sees only their own threads", async (world) => {
  const page = await world.open("", "--users");
  await page.getByLabel("API key").fill("green");
  await page.keyboard.press("Enter");
  await cardOf(page, "refund-1041").waitFor();
  await page.getByRole("button", { name: "All 1" }).waitFor();
  await page.locator(".thread-row").waitFor();
  assert.equal(await page.getByRole("article").count(), 1);

  /** @type {(route: string, data?: object) => Promise<import("playwright-core").APIResponse>} */
  const api = (route, data) =>
    page.request.fetch(`${page.url()}/api/${route}`, {
      method: data ? "POST" : "GET",
      data,
      headers: { "x-api-key": "green" },
    });
  const at = (await (await api("timeline?id=refund-1041")).json()).rows.at(-1).id;
  for (const [id, status] of /** @type {const} */ ([
    ["refund-1041", 200],
    ["refund-1037", 404],
  ])) {
    for (const route of ["thread", "state", "timeline", "step", "path"]) {
      assert.equal((await api(`${route}?id=${id}`)).status(), status, route);
    }
    assert.equal((await api("fork", { id, at, into: `${id}-fork` })).ok(), status === 200);
    assert.equal((await api("continue", { id })).status() === 404, status === 404);
  }
  assert.equal((await (await api("thread?id=refund-1041-fork")).json()).status, "stopped");
});

scenario("with no graphs it reads everything, and leaves decisions for a worker", async (world) => {
  const page = await world.open("", "--no-graphs");
  const card = cardOf(page, "tidy-notes");
  await card.waitFor();
  assert.equal(await page.getByRole("button", { name: /Edit|chat/ }).count(), 0);
  await press(card, "Approve");
  await sees(card, "a worker will go on from here");

  const thread = await world.visit(`${page.url()}#thread=tidy-notes`);
  await thread.locator('.visited[data-node="tools"]').waitFor();
  await sees(thread, "Decisions since the last checkpoint");
  assert.deepEqual(await thread.locator(".tabs a").allTextContents(), ["Timeline", "State"]);
  assert.equal(await thread.getByRole("button", { name: "Continue" }).count(), 0);

  await world.serve();
  await sees(card, "Done");
  assert.equal((await read(page, "thread?id=tidy-notes")).usage.tool_calls, 2);
});

scenario("an empty database and a lost server are both explained", async (world) => {
  const { url, server } = await world.serve();
  const page = await world.visit(url);
  await sees(page, "Nothing is waiting");
  await sees(page, "No threads");
  server.kill();
  await sees(page.getByRole("alert"), "The server does not answer");
});

scenario("a phone's width needs no sideways scrolling", async (world) => {
  await world.seed();
  const page = await world.visit((await world.serve()).url, { viewport: { width: 360, height: 740 } });
  const fitsWith = async (/** @type {string} */ text) => {
    await sees(page, text);
    assert(await page.locator("html, main").evaluateAll((all) => all.every((it) => it.scrollWidth <= it.clientWidth)));
  };
  await fitsWith("Refund $189.00?");
  await page.getByRole("link", { name: "Threads" }).click();
  await fitsWith("find-recipes");
  await page.getByRole("link", { name: "tidy-notes" }).click();
  await fitsWith("Path of run 1");
});
