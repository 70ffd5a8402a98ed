// Starts the showcase on loopback, and Chromium. `scripts/test-inspector` says where both are.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

const { SHOWCASE = "", CHROMIUM } = process.env;

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => {
  assert(SHOWCASE && CHROMIUM, "run these tests with scripts/test-inspector");
  browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser.close());

/** A database of a test's own, with the processes and pages that use it. */
class World {
  /** @type {(() => unknown)[]} */
  endings = [];
  /** @type {string[]} Script errors, breaches of the page's policy, and requests that left its prefix. */
  faults = [];

  /** @param {string} database */
  constructor(database) {
    this.database = database;
  }

  /** @param {string} [command] */
  async seed(command = "seed") {
    await promisify(execFile)(SHOWCASE, [command, this.database]);
  }

  /** @type {(command: string, ...flags: string[]) => import("node:child_process").ChildProcessWithoutNullStreams} */
  start(command, ...flags) {
    const child = spawn(SHOWCASE, [command, this.database, ...flags]);
    const exited = once(child, "exit");
    child.stderr.pipe(process.stderr);
    this.endings.push(() => child.kill("SIGKILL") && exited);
    return child;
  }

  /** @param {string[]} flags */
  async serve(...flags) {
    const server = this.start("serve", ...flags);
    for await (const url of createInterface(server.stdout)) return { url, server };
    throw new Error("the server did not start");
  }

  /** @type {(url: string, options?: import("playwright-core").BrowserContextOptions) => Promise<Page>} */
  async visit(url, options) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    this.endings.push(() => page.close());
    page.setDefaultTimeout(60_000);
    const prefix = url.slice(0, url.indexOf("/inspector") + 1);
    page.on("request", (request) => request.url().startsWith(prefix) || this.faults.push(request.url()));
    page.on("pageerror", (error) => this.faults.push(`${error.stack}`));
    page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && this.faults.push(line.text()));
    await page.goto(url);
    return page;
  }

  /**
   * Seeds the database, serves it, and opens the page.
   * @type {(fragment?: string, ...flags: string[]) => Promise<Page>}
   */
  async open(fragment = "", ...flags) {
    await this.seed();
    return this.visit((await this.serve(...flags)).url + fragment);
  }
}

/**
 * A test, which also fails on any fault of a page that it opened.
 * @type {(name: string, body: (world: World, t: import("node:test").TestContext) => Promise<void>) => void}
 */
export function scenario(name, body) {
  test(name, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), "inspector-"));
    const world = new World(join(folder, "threads.db"));
    try {
      await body(world, t);
      assert.deepEqual(world.faults, []);
    } finally {
      for (const end of world.endings.reverse()) await end();
      await rm(folder, { recursive: true });
    }
  });
}

/** @type {(within: Page | Locator, text: string | RegExp) => Promise<void>} */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

/** @type {(within: Page | Locator, name: string) => Promise<void>} */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** @type {(page: Page, thread: string) => Locator} */
export const cardOf = (page, thread) => page.getByRole("article", { name: thread });

/** @type {(page: Page, status: string) => Promise<void>} */
export const reaches = (page, status) => page.locator(`.title [data-status="${status}"]`).waitFor();

/** @type {(page: Page, route: string) => Promise<any>} */
export const read = async (page, route) =>
  (await page.request.get(new URL(`inspector/api/${route}`, page.url()).href)).json();
