"""Servers that are killed, and servers that share a database."""

import itertools
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
from langgraph_sdk.errors import ConflictError

from conftest import release, until


def test_a_kill_under_load_loses_no_accepted_run(start, tmp_path):
    server = start(tmp_path / "runs.db")
    # Whatever else the kill interrupts, it interrupts this.
    held = server.client.runs.create(None, "jobs", input={"label": "hold", "left": 8})
    accepted = [(held["thread_id"], held["run_id"], "hold")]

    def load(sender):
        for nth in itertools.count():
            thread, label = f"{sender}-{nth // 3}", f"{sender}-{nth}"
            options = {"if_not_exists": "create", "after_seconds": 2 if nth % 5 == 4 else None}
            try:
                run = server.client.runs.create(thread, "jobs", input={"label": label, "left": 8}, **options)
            except httpx.TransportError:
                return
            accepted.append((thread, run["run_id"], label))

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(load, sender) for sender in range(8)]
        until(lambda: len(accepted) >= 150)
        server.kill()
        for sender in senders:
            sender.result()

    client = start(tmp_path / "runs.db").client
    release(client, "hold")
    for thread, run, label in accepted:
        log = client.runs.join(thread, run)["log"]
        assert [line for line in log if line.startswith(f"{label}:")] == [f"{label}:{n}" for n in range(8, 0, -1)]


def test_a_stream_outlives_its_server(start, tmp_path):
    server, left = start(tmp_path / "runs.db"), []
    for part in server.client.runs.stream(None, "jobs", input={"label": "hold", "left": 3}):
        left += [part.data["left"]] if part.event == "values" else []
        if left == [3, 2, 1]:
            server.kill()
            release(start(tmp_path / "runs.db", server.port).client, "hold")
    assert left == [3, 2, 1, 0]


def test_sigterm_stops_a_server_that_has_a_stream_open(server, thread):
    with httpx.stream("GET", f"{server.url}/threads/{thread}/stream", trust_env=False):
        server.process.terminate()
        assert server.process.wait(timeout=20) == 0


def test_two_servers_share_postgres(start):
    one, two = (start(os.environ["THROUGHLINE_TEST_POSTGRES"]).client for _ in range(2))
    thread, label = one.threads.create()["thread_id"], f"hold {uuid.uuid4()}"

    held = one.runs.create(thread, "jobs", input={"label": label, "left": 2})["run_id"]
    queued = two.runs.create(thread, "jobs", input={"label": "next", "left": 1})["run_id"]
    left = []
    for part in two.runs.join_stream(thread, held):
        left += [part.data["left"]] if part.event == "values" else []
        if left == [2, 1]:
            two.runs.cancel(thread, held, wait=True)
    assert (left, one.runs.get(thread, held)["status"]) == ([2, 1], "interrupted")
    assert one.runs.join(thread, queued)["log"] == two.runs.join(thread, queued)["log"] == [f"{label}:2", "next:1"]

    order = two.threads.create()["thread_id"]
    two.runs.wait(order, "orders", input={"label": "tea"})

    def approve(client):
        try:
            return client.runs.create(order, "orders", command={"resume": "yes"})["run_id"]
        except ConflictError:
            return None

    with ThreadPoolExecutor(8) as pool:
        [run] = filter(None, pool.map(approve, [one, two] * 4))
    assert one.runs.join(order, run)["log"] == ["shipped tea"]

    ticks = one.threads.create()["thread_id"]
    cron = one.crons.create_for_thread(ticks, "jobs", schedule="* * * * * *")["cron_id"]
    until(lambda: len(two.runs.list(ticks)) >= 3)
    two.crons.delete(cron)
    runs = one.runs.list(ticks, limit=100)
    assert len({run["run_id"] for run in runs}) == len(runs)
    assert len(one.runs.join(ticks, runs[0]["run_id"])["log"]) == len(runs)
