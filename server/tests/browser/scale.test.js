import assert from "node:assert/strict";
import { press, scenario, sees } from "./harness.js";

// Times are reported and not asserted. What keeps them short is: little is sent, and little is built.
scenario("many threads, 10,000 steps and a state of 6 MB are shown a piece at a time", async (world, t) => {
  await world.seed("seed-large");
  const { url } = await world.serve();
  const page = await world.visit(url);
  await sees(page.locator(".badge"), "25+");
  for (const shown of [25, 50]) {
    await page
      .getByRole("article")
      .nth(shown - 1)
      .waitFor();
    await press(page, "Show more");
  }
  await page.getByRole("article").nth(59).waitFor();
  assert.equal(await page.getByRole("button", { name: "Show more" }).count(), 0);
  await press(page, "Older");
  await sees(page.locator(".threads"), /^refund-0$/);
  assert.equal(await page.locator(".thread-row").count(), 12);

  /** @type {(what: string, act: () => Promise<unknown>, shows: () => Promise<unknown>) => Promise<void>} */
  const timed = async (what, act, shows) => {
    const start = performance.now();
    await act();
    await shows();
    t.diagnostic(`${what}: ${Math.round(performance.now() - start)} ms`);
    const size = await page.evaluate(() => [document.querySelectorAll("*").length, document.body.textContent.length]);
    assert(size[0] < 3000 && size[1] < 50_000, `${what}: ${size}`);
  };
  const row = (/** @type {string} */ number) => page.locator(".step .number").getByText(number, { exact: true });

  await timed(
    "open the long thread",
    () => page.goto(`${url}#thread=long`),
    () => row("10,000").waitFor(),
  );
  await sees(page, "Last 2,000 steps of run 1");
  await timed(
    "turn a page",
    () => press(page.locator(".pager"), "Older"),
    () => row("9,901").waitFor(),
  );
  await timed(
    "jump to the middle",
    () => page.getByRole("slider").fill("5020"),
    () => row("5,000").waitFor(),
  );
  await timed(
    "open a step",
    () => row("5,000").click(),
    () => sees(page.locator("ins"), "5000"),
  );
  assert.equal(await page.locator("del").textContent(), "4999");
  await page.getByRole("slider").press("Home");
  await sees(page, "Run 1 started");
  await press(page, "Latest");
  await row("10,000").waitFor();

  await timed(
    "open the heavy thread",
    () => page.goto(`${url}#thread=heavy`),
    () => row("3").waitFor(),
  );
  await timed(
    "open its input",
    () => page.getByText("Run 1 started").click(),
    () => sees(page, "49,900 left"),
  );
  await timed(
    "open its state",
    () => page.getByRole("link", { name: "State" }).click(),
    () => sees(page, "50,000 items"),
  );
  await page.getByText("50,000 items").click();
  await timed(
    "show more rows",
    () => press(page, "Show more (49,900 left)"),
    () => sees(page, "49,800 left"),
  );
  for (const route of ["thread", "timeline", "path"]) {
    assert((await (await page.request.get(`${url}/api/${route}?id=heavy`)).body()).length < 5000, route);
  }
});
