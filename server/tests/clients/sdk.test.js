// The unmodified JavaScript SDK, against a server of this file's own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { coerceMessageLikeToMessage, HumanMessage } from "@langchain/core/messages";
import { Client } from "@langchain/langgraph-sdk";
import { getBranchContext, getMessagesMetadataMap } from "@langchain/langgraph-sdk/ui";

const folder = mkdtempSync(join(tmpdir(), "throughline-"));
const server = spawn(process.env.THROUGHLINE_TEST_SERVER ?? "", [join(folder, "runs.db"), "0"]);
const apiUrl = String(await once(server.stdout, "data")).trim();
after(async () => {
  server.kill("SIGKILL");
  await once(server, "exit");
  rmSync(folder, { recursive: true });
});

/** @type {Client<any>} */
const client = new Client({ apiUrl, apiKey: null });
const newThread = async () => (await client.threads.create()).thread_id;

/** @type {(values: any) => string[]} */
const logOf = (values) => values.log;

/** @param {AsyncIterable<any>} stream */
async function all(stream) {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
}

/** @param {() => Promise<unknown>} condition */
async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert(tries < 1200, "it never happened");
    await setTimeout(50);
  }
}

test("a pause is resumed at its checkpoint, as useStream does", async () => {
  const thread = await newThread();
  const parts = await all(client.runs.stream(thread, "strict", { input: { label: "tea" } }));
  assert.equal(parts.at(-1).data.__interrupt__[0].value, "Ship tea?");
  await assert.rejects(client.runs.wait(thread, "strict", { command: { resume: "yes" } }), /named decisions/);
  const [{ checkpoint }] = await client.threads.getHistory(thread);
  const values = await client.runs.wait(thread, "strict", { command: { resume: "yes" }, checkpoint });
  assert.deepEqual(logOf(values), ["shipped tea"]);
});

test("tokens share their message's id", async () => {
  const input = { messages: [new HumanMessage({ content: "hello", id: "mine" })] };
  const parts = await all(client.runs.stream(null, "chat", { input, streamMode: ["messages-tuple", "values"] }));
  const [human, reply] = parts.at(-1).data.messages.map(coerceMessageLikeToMessage);
  const chunks = parts.filter((part) => part.event === "messages").map((part) => part.data[0]);
  assert.deepEqual([human.id, reply.type, chunks.map((chunk) => chunk.content).join("")], ["mine", "ai", reply.text]);
  assert.deepEqual(new Set(chunks.map((chunk) => chunk.id)), new Set([reply.id]));
});

test("a dropped stream reconnects by itself", async () => {
  let drops = 0;
  /** Breaks each of the first two connections after its first piece. @type {typeof fetch} */
  const dropping = async (url, init) => {
    const response = await fetch(url, init);
    const reader = drops < 2 ? response.body?.getReader() : undefined;
    if (!reader) return response;
    if (++drops === 2) await client.store.putItem(["release"], "hold drop", {});
    let pieces = 0;
    /** @param {ReadableStreamDefaultController} stream */
    const pull = async (stream) => {
      if (pieces++ === 0) return stream.enqueue((await reader.read()).value);
      await reader.cancel();
      stream.error(new TypeError("terminated"));
    };
    return new Response(new ReadableStream({ pull }), response);
  };
  const flaky = new Client({ apiUrl, apiKey: null, callerOptions: { fetch: dropping } });
  const input = { label: "hold drop", left: 3 };
  const parts = await all(flaky.runs.stream(await newThread(), "jobs", { input, reconnectDelayMs: () => 0 }));
  assert.deepEqual([drops, parts.map((part) => part.data.left)], [2, [undefined, 3, 2, 1, 0]]);
});

test("history forks", async () => {
  const thread = await newThread();
  await client.runs.wait(thread, "jobs", { input: { label: "a", left: 2 } });
  const [, { checkpoint }] = await client.threads.getHistory(thread);
  const fork = await client.threads.updateState(thread, { values: { label: "b" }, checkpoint });
  const values = await client.runs.wait(thread, "jobs", { checkpointId: String(fork.configurable?.checkpoint_id) });
  assert.deepEqual(logOf(values), ["a:2", "b:1"]);
});

test("an edit of the first message makes a branch, as useStream sees it", async () => {
  const thread = await newThread();
  /** @type {(content: string, checkpoint?: any) => Promise<unknown>} */
  const say = (content, checkpoint) =>
    client.runs.wait(thread, "chat", { input: { messages: [{ type: "human", content }] }, checkpoint });
  const view = async (branch = "") => {
    const history = await client.threads.getHistory(thread);
    const branchContext = getBranchContext(branch, history);
    /** @type {(values: any) => any[]} */
    const getMessages = (values) => values.messages;
    const [first] = getMessagesMetadataMap({ initialValues: null, history, getMessages, branchContext });
    return { first, texts: getMessages(branchContext.threadHead?.values).map((message) => message.content) };
  };
  await say("tea");
  await say("milk", (await view()).first.firstSeenState?.parent_checkpoint);
  const { first, texts } = await view();
  assert.deepEqual(texts, ["milk", "You said milk"]);
  const other = first.branchOptions?.find((branch) => branch !== first.branch);
  assert.deepEqual((await view(other)).texts, ["tea", "You said tea"]);
});

for (const [multitaskStrategy, left] of /** @type {const} */ ([
  ["reject", "21"],
  ["enqueue", "210"],
  ["interrupt", "20"],
  ["rollback", "0"],
])) {
  test(`the strategy ${multitaskStrategy}`, async () => {
    const [thread, label] = [await newThread(), `hold ${multitaskStrategy}`];
    let run = await client.runs.create(thread, "jobs", { input: { label, left: 2 } });
    await until(async () => (await client.threads.getState(thread)).values.left === 1);
    const second = client.runs.create(thread, "jobs", { input: { label: "next", left: 0 }, multitaskStrategy });
    if (multitaskStrategy === "reject") await assert.rejects(second, /busy/);
    else run = await second;
    await client.store.putItem(["release"], label, {});
    const log = logOf(await client.runs.join(thread, run.run_id));
    assert.equal(log.map((line) => line.at(-1)).join(""), left);
  });
}

test("the store", async () => {
  await client.store.putItem(["users", "1"], "tea", { cups: 3 });
  assert.deepEqual((await client.store.getItem(["users", "1"], "tea"))?.value, { cups: 3 });
  assert.equal((await client.store.searchItems(["users"], { filter: { cups: { $gt: 2 } } })).items.length, 1);
  assert.deepEqual((await client.store.listNamespaces({ prefix: ["users"] })).namespaces, [["users", "1"]]);
  await client.store.deleteItem(["users", "1"], "tea");
  assert.equal(await client.store.getItem(["users", "1"], "tea"), null);
});

test("a cron and a batch", async () => {
  const threadId = await newThread();
  const cron = await client.crons.createForThread(threadId, "jobs", { schedule: "* * * * * *", input: {} });
  await until(async () => (await client.runs.list(threadId, { status: "success", select: ["run_id"] })).length);
  assert.equal((await client.crons.search({ threadId }))[0].cron_id, cron.cron_id);
  await client.crons.delete(cron.cron_id);

  const [run] = await client.runs.createBatch([{ assistantId: "jobs", input: { label: "b" }, afterSeconds: 0 }]);
  const rejoined = client.runs.joinStream(null, run.run_id, { checkpointId: "shown", lastEventId: "-1" });
  assert.deepEqual((await all(rejoined)).at(-1).data.log, ["b:0"]);
});

test("a run's location gives back its thread's id", async () => {
  const [id, told] = [`ann@example.com:${crypto.randomUUID()}`, /** @type {unknown[]} */ ([])];
  await client.runs.wait(id, "jobs", {
    input: {},
    ifNotExists: "create",
    onRunCreated: (it) => told.push(it.thread_id),
  });
  assert.deepEqual(told, [id]);
});
