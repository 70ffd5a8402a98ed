"""`RemoteGraph`, alone and as a node of a Python graph."""

from typing import Any, TypedDict

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk.errors import UnprocessableEntityError

CONFIG: RunnableConfig = {"configurable": {"thread_id": "t"}}


def test_as_a_node_it_repeats_no_message(server):
    builder = StateGraph(MessagesState)
    builder.add_node("remote", RemoteGraph("chat", sync_client=server.client))
    builder.add_edge(START, "remote")
    graph = builder.compile(checkpointer=InMemorySaver())

    graph.invoke({"messages": [("user", "one")]}, CONFIG)  # type: ignore[call-overload]
    values = graph.invoke({"messages": [("user", "two")]}, CONFIG)  # type: ignore[call-overload]
    assert [message.content for message in values["messages"]] == ["one", "You said one", "two", "You said two"]

    paused = graph.invoke({"messages": [("user", "delete")]}, CONFIG)  # type: ignore[call-overload]
    assert paused["__interrupt__"][0].value["actions"][0]["tool"] == "erase"


class Purchase(TypedDict):
    label: str
    left: int
    log: list[str]
    budget: int


def test_as_a_node_it_takes_its_own_keys_and_its_parents_resume(server):
    builder = StateGraph(Purchase)
    builder.add_node("remote", RemoteGraph("strict", sync_client=server.client))
    builder.add_edge(START, "remote")
    graph: Any = builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t", "user_id": "7"}, "recursion_limit": 25}

    [first] = graph.invoke({"label": "tea", "left": 2, "budget": 5}, config)["__interrupt__"]
    with pytest.raises(UnprocessableEntityError, match="interrupt_id"):
        graph.invoke(Command(resume="yes"), config)
    [second] = graph.invoke(Command(resume={first.id: "yes"}), config)["__interrupt__"]
    assert graph.invoke(Command(resume={first.id: "yes"}), config)["__interrupt__"] == [second]
    values = graph.invoke(Command(resume={second.id: "no"}), config)
    assert (values["log"], values["budget"]) == (["shipped tea"], 5)


def test_alone(server):
    remote = RemoteGraph("orders", sync_client=server.client)
    assert remote.invoke({"label": "tea"}, CONFIG)["__interrupt__"][0]["value"] == "Ship tea?"
    remote.update_state(CONFIG, {"label": "rice"})
    assert remote.get_state(CONFIG).interrupts[0].value == "Ship rice?"
    assert list(remote.stream(Command(resume=True), CONFIG)) == [{"ship": {"left": 0, "log": ["shipped rice"]}}]
    assert [state.next for state in remote.get_state_history(CONFIG, limit=2)] == [(), ("ship",)]
    assert "ship" in remote.get_graph().draw_mermaid()
