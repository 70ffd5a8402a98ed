"""`RemoteGraph`, alone and as a node of a Python graph."""

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command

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


def test_alone(server):
    remote = RemoteGraph("orders", sync_client=server.client)
    assert remote.invoke({"label": "tea"}, CONFIG)["__interrupt__"][0]["value"] == "Ship tea?"
    remote.update_state(CONFIG, {"label": "rice"})
    assert remote.get_state(CONFIG).interrupts[0].value == "Ship rice?"
    assert list(remote.stream(Command(resume=True), CONFIG)) == [{"ship": {"left": 0, "log": ["shipped rice"]}}]
    assert [state.next for state in remote.get_state_history(CONFIG, limit=2)] == [(), ("ship",)]
    assert "ship" in remote.get_graph().draw_mermaid()
