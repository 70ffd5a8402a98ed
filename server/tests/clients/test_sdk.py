"""The unmodified Python SDK."""

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage, convert_to_messages
from langgraph_sdk.errors import ConflictError, NotFoundError

from conftest import release, until


def test_assistants(client):
    own = client.assistants.search(graph_id="jobs")[0]
    assert client.assistants.get(own["assistant_id"])["name"] == "jobs"
    assert client.assistants.get_schemas("chat")["input_schema"]["properties"].keys() == {"messages"}
    assert list(client.assistants.get_subgraphs("nested")) == ["inner"]
    assert "inner:work" in [node["id"] for node in client.assistants.get_graph("nested", xray=True)["nodes"]]

    made = client.assistants.create("jobs", name="Mine", context={"label": "one"})["assistant_id"]
    assert client.assistants.update(made, config={"configurable": {"left": 2}})["version"] == 2
    assert client.runs.wait(None, made, input={})["log"] == ["one:2", "one:1"]
    assert [it["version"] for it in client.assistants.get_versions(made)] == [2, 1]
    client.assistants.set_latest(made, 1)
    assert client.runs.wait(None, made, input={})["log"] == ["one:0"]
    assert client.assistants.count(name="mine") == 1
    assert client.assistants.search(limit=2, response_format="object")["next"] == "2"
    client.assistants.delete(made, delete_threads=True)
    with pytest.raises(NotFoundError):
        client.assistants.get(made)


def test_threads(client):
    for name in "abc":
        client.threads.create(thread_id=name, metadata={"team": "blue"})
    with pytest.raises(ConflictError):
        client.threads.create(thread_id="a")
    client.runs.wait("a", "jobs", input={"label": "x"})
    client.runs.wait("b", "orders", input={})
    client.runs.wait(None, "jobs", input={})

    def found(**query):
        return [it["thread_id"] for it in client.threads.search(**query)]

    assert found(metadata={"team": "blue"}) == ["b", "a", "c"]
    assert found(sort_by="thread_id", sort_order="asc", offset=1, limit=1) == ["b"]
    assert found(status="interrupted") == ["b"]
    assert found(metadata={"graph_id": "jobs"}) == found(values={"label": "x"}) == ["a"]
    assert client.threads.count(status="idle") == 2
    assert client.threads.search(ids=["a"], extract={"last": "values.log[-1]"})[0]["extracted"] == {"last": "x:0"}
    assert client.threads.update("b", metadata={"team": "red"})["status"] == "interrupted"
    assert client.threads.get("a")["created_at"] > "2025"

    copy = client.threads.copy("a")["thread_id"]
    assert client.threads.prune([copy], strategy="keep_latest") == {"pruned_count": 1}
    assert client.threads.get_state(copy)["values"]["log"] == ["x:0"]
    client.threads.delete("a")
    with pytest.raises(NotFoundError):
        client.runs.create("a", "jobs", input={})

    steps = [{"updates": [{"values": {"label": "seeded"}, "as_node": "__start__"}]}]
    seeded = client.threads.create(graph_id="jobs", supersteps=steps)["thread_id"]
    assert client.runs.wait(seeded, "jobs")["log"] == ["seeded:0"]


def test_pause_and_resume(client, thread):
    parts = list(client.runs.stream(thread, "orders", input={"label": "tea"}, stream_mode="updates"))
    [interrupt] = parts[-1].data["__interrupt__"]
    state = client.threads.get_state(thread)
    assert (state["next"], state["tasks"][0]["interrupts"]) == (["ship"], [interrupt])
    assert list(client.threads.get(thread)["interrupts"].values()) == [[interrupt]]
    assert client.runs.wait(thread, "orders", command={"resume": {interrupt["id"]: "yes"}})["log"] == ["shipped tea"]
    assert [run["status"] for run in client.runs.list(thread)] == ["success", "interrupted"]


def test_stream_and_reconnect(client, thread):
    modes = ["values", "custom"]
    run = client.runs.create(thread, "jobs", input={"label": "hold", "left": 2}, stream_mode=modes)["run_id"]
    seen = []
    for part in client.runs.join_stream(thread, run):
        seen.append(part)
        if part.event == "custom":
            break
    release(client, "hold")
    seen += client.runs.join_stream(thread, run, stream_mode=modes, last_event_id=seen[-1].id)
    assert [part.event for part in seen] == ["metadata", "values", "custom", "values", "custom", "values"]
    assert seen[-1].data == client.runs.join(thread, run)


def test_history_and_fork(client, thread):
    client.runs.wait(thread, "jobs", input={"label": "a", "left": 2})
    history = client.threads.get_history(thread)
    assert [state["values"]["left"] for state in history] == [0, 1, 2]
    assert history[0]["parent_checkpoint"] == history[1]["checkpoint"]
    assert client.threads.get_history(thread, before=history[0]["checkpoint"], limit=1) == [history[1]]
    assert client.threads.get_history(thread, metadata={"source": "input"}) == [history[2]]
    assert client.threads.get_state(thread, checkpoint=history[1]["checkpoint"]) == history[1]
    assert client.threads.get_state(thread) == history[0]

    fork = client.threads.update_state(thread, {"label": "b"}, checkpoint=history[1]["checkpoint"])
    assert client.runs.wait(thread, "jobs", checkpoint=fork["checkpoint"])["log"] == ["a:2", "b:1"]
    again = client.runs.wait(thread, "jobs", input={"label": "c", "left": 0}, checkpoint=history[0]["checkpoint"])
    assert again["log"] == ["a:2", "a:1", "c:0"]


@pytest.mark.parametrize(
    ("strategy", "first_status", "log"),
    [
        ("reject", "success", ["hold:2", "hold:1"]),
        ("enqueue", "success", ["hold:2", "hold:1", "next:1"]),
        ("interrupt", "interrupted", ["hold:2", "next:1"]),
        ("rollback", "interrupted", ["next:1"]),
    ],
)
def test_multitask(client, thread, strategy, first_status, log):
    first = last = client.runs.create(thread, "jobs", input={"label": "hold", "left": 2})
    until(lambda: client.threads.get(thread)["values"]["log"])
    try:
        last = client.runs.create(thread, "jobs", input={"label": "next", "left": 1}, multitask_strategy=strategy)
    except ConflictError:
        assert strategy == "reject"
    release(client, "hold")
    assert client.runs.join(thread, last["run_id"])["log"] == log
    assert client.runs.get(thread, first["run_id"])["status"] == first_status


def test_background_runs(client, thread):
    held = client.runs.create(thread, "jobs", input={"label": "hold"})["run_id"]
    client.runs.cancel(thread, held, wait=True)
    assert client.runs.get(thread, held)["status"] == "interrupted"
    assert client.runs.wait(thread, "jobs", input={"label": "late"}, after_seconds=1)["log"] == ["late:0"]
    with pytest.raises(Exception, match="out of paper"):
        client.runs.wait(thread, "jobs", input={"label": "fail"})
    assert client.threads.get(thread)["status"] == "error"
    runs = client.runs.create_batch([{"assistant_id": "jobs", "input": {"label": label}} for label in "xy"])
    assert [client.runs.join(run["thread_id"], run["run_id"])["log"] for run in runs] == [["x:0"], ["y:0"]]


def test_messages(client, thread):
    said = [{"type": "human", "id": "mine", "content": [{"type": "text", "text": "hello"}]}]
    parts = list(client.runs.stream(thread, "chat", input={"messages": said}, stream_mode=["messages-tuple", "values"]))
    chunks = [AIMessageChunk(**part.data[0]) for part in parts if part.event == "messages"]
    human, reply = convert_to_messages(parts[-1].data["messages"])
    assert [(chunk.content, chunk.id) for chunk in chunks] == [(it, reply.id) for it in ["You ", "said ", "hello"]]
    assert (human.id, human.content, reply.content) == ("mine", "hello", "You said hello")

    paused = client.runs.wait(thread, "chat", input={"messages": [human, reply, HumanMessage("delete")]})
    assert paused["__interrupt__"][0]["value"]["actions"][0]["tool"] == "erase"
    done = client.runs.wait(thread, "chat", command={"resume": "yes"})
    *earlier, _, call, result, last = convert_to_messages(done["messages"])
    assert isinstance(call, AIMessage) and isinstance(result, ToolMessage)
    assert (earlier, result.tool_call_id, result.content) == ([human, reply], call.tool_calls[0]["id"], "erased notes")
    assert (last.content, list(done)) == ("That is settled", ["messages"])


def test_store(client):
    client.store.put_item(["users", "1"], "tea", {"cups": 3}, ttl=5)
    client.store.put_item(["users", "2"], "tea'; --", {"cups": 1}, index=False)
    assert client.store.get_item(["users", "1"], "tea")["value"] == {"cups": 3}
    assert [it["key"] for it in client.store.search_items(["users"], filter={"cups": 1})["items"]] == ["tea'; --"]
    assert client.store.list_namespaces(prefix=["*", "2"])["namespaces"] == [["users", "2"]]
    client.store.delete_item(["users", "1"], "tea")
    assert client.store.get_item(["users", "1"], "tea") is None


def test_crons(client, thread):
    cron = client.crons.create_for_thread(thread, "jobs", schedule="* * * * * *", input={"label": "tick"})["cron_id"]
    until(lambda: len(client.threads.get(thread)["values"].get("log", [])) >= 2)
    assert client.runs.list(thread)[0]["metadata"] == {"cron_id": cron}
    assert client.crons.update(cron, enabled=False)["next_run_date"] is None
    client.crons.delete(cron)

    client.crons.create("jobs", schedule="0 9 1 1 *", timezone="Asia/Tokyo")
    assert client.crons.search(assistant_id="jobs")[0]["next_run_date"].endswith("-01-01T00:00:00.000Z")
    assert client.crons.count() == 1
