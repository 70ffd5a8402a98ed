"""Times LangGraph on the graphs of library/shapes.rs, and prints the median of each case.

Usage: langgraph_shapes.py [FILTER], where FILTER is a regular expression for names such as shapes/chain/none/stream.
BENCH_DIR and BENCH_POSTGRES mean what they do there. Nodes, routers, the model and the tool are coroutines on uvloop,
which spares LangGraph its thread pool.
"""

import contextlib
import itertools
import operator
import os
import re
import statistics
import sys
import tempfile
import time
import uuid
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, NamedTuple, TypedDict

import uvloop
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.pregel import Pregel
from langgraph.types import Durability, Send
from langgraph.warnings import LangGraphDeprecationWarning

NODES, SUBJECTS, POLISHES, CALLS, ROUNDS = 1000, 100, 10, 100, 300

Values = dict[str, Any]
Saver = BaseCheckpointSaver[str] | None
Graph = Pregel[Any, Any, Any, Any]


class Shape(NamedTuple):
    graph: Graph
    input: Values
    is_right: Callable[[Values], bool]


class Jokes(TypedDict):
    subjects: list[str]
    jokes: Annotated[list[str], operator.add]


def chain(saver: Saver) -> Shape:
    async def nothing(state: Jokes) -> None:
        pass

    graph = StateGraph(Jokes).add_sequence([(f"node_{node}", nothing) for node in range(NODES)])
    return Shape(graph.add_edge(START, "node_0").compile(saver), {"jokes": []}, lambda state: not state["jokes"])


class Joke(TypedDict):
    subject: str
    jokes: list[str]


def subgraphs(saver: Saver) -> Shape:
    def is_polished(text: str) -> bool:
        return text.endswith("!" * POLISHES)

    async def edit(state: Joke) -> Values:
        return {"subject": f"{state['subject']}, edited"}

    async def write(state: Joke) -> Values:
        return {"jokes": [f"A joke on {state['subject']}"]}

    async def polish(state: Joke) -> Values:
        return {"jokes": [f"{state['jokes'][0]}!"]}

    async def again(state: Joke) -> str:
        return END if is_polished(state["jokes"][0]) else "polish"

    async def fan_out(state: Jokes) -> list[Send]:
        return [Send("joke", {"subject": subject}) for subject in state["subjects"]]

    joke = StateGraph(Joke).add_sequence([edit, write, polish]).add_edge(START, "edit")
    graph = StateGraph(Jokes).add_node("joke", joke.add_conditional_edges("polish", again).compile())
    return Shape(
        graph.add_conditional_edges(START, fan_out).compile(saver),
        {"subjects": ["s" * 1000] * SUBJECTS},
        lambda state: len(state["jokes"]) == SUBJECTS and all(map(is_polished, state["jokes"])),
    )


class Script(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "script"

    def bind_tools(self, *args: Any, **kwargs: Any) -> "Script":
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        call = len(messages) // 2
        calls = [{"id": f"call_{call}", "name": "echo", "args": {"text": f"{call:036}" * 100}}]
        reply = AIMessage("answer" * 100) if call == CALLS else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate(messages)


def agent(saver: Saver) -> Shape:
    @tool
    async def echo(text: str) -> str:
        """Repeats a text ten times."""
        return text * 10

    # Its successor is in another package, and LangGraph's own benchmark still uses this one.
    with warnings.catch_warnings(action="ignore", category=LangGraphDeprecationWarning):
        graph = create_react_agent(Script(), [echo], checkpointer=saver)
    return Shape(graph, {"messages": [HumanMessage("Go")]}, lambda state: len(state["messages"]) == 2 * CALLS + 2)


class Desk(TypedDict):
    messages: Annotated[list[Values], operator.add]
    events: Annotated[list[Values], operator.add]
    labels: Annotated[list[Values], operator.add]
    drafts: Annotated[list[Values], operator.add]
    rules: list[Values]
    memories: list[Values]
    receipt: Values
    issue: Values
    customer: Values
    company: Values
    members: Annotated[Values, operator.or_]
    notified: Annotated[Values, operator.or_]
    medium: str
    topic: str
    bot: str


def wide(saver: Saver) -> Shape:
    def five(value: object) -> Values:
        return {str(key) * 10: value for key in range(5)}

    async def receive(state: Desk) -> Values:
        return {"events": state["messages"][-1:], "medium": "t" * ROUNDS}

    async def file(state: Desk) -> Values:
        return {"receipt": state["events"][-1], "issue": state["events"][-1]}

    async def look_up(state: Desk) -> Values:
        return {"rules": [state["receipt"]]}

    async def draft(state: Desk) -> Values:
        return dict.fromkeys(["labels", "drafts", "memories"], state["events"][-1:])

    async def enrich(state: Desk) -> Values:
        label, text = state["labels"][-1], "t" * ROUNDS
        entries = {"members": {"latest": label}, "notified": {"latest": label}}
        return {**entries, "topic": text, "bot": text, "customer": label, "company": label}

    async def answer(state: Desk) -> Values:
        return {"messages": state["drafts"][-1:]}

    async def again(state: Desk) -> str:
        return END if len(state["messages"]) > ROUNDS else "receive"

    graph = StateGraph(Desk).add_sequence([receive, file, look_up]).add_node(draft).add_sequence([enrich, answer])
    graph.add_edge(START, "receive").add_edge("file", "draft").add_edge(["look_up", "draft"], "enrich")
    return Shape(
        graph.add_conditional_edges("answer", again).compile(saver),
        {"messages": [five(five(["word " * 6, True, 1, 1_234_567_890_123, None] * 5))]},
        lambda state: len(state["messages"]) == ROUNDS + 1 and len(state["drafts"]) == ROUNDS,
    )


@contextlib.asynccontextmanager
async def open_store(store: str) -> AsyncIterator[Saver]:
    if store == "sqlite":
        with tempfile.TemporaryDirectory(dir=os.environ.get("BENCH_DIR")) as folder:
            async with AsyncSqliteSaver.from_conn_string(f"{folder}/bench.db") as sqlite:
                await sqlite.setup()
                yield sqlite
    elif store == "postgres":
        async with AsyncPostgresSaver.from_conn_string(os.environ["BENCH_POSTGRES"]) as postgres:
            await postgres.setup()
            yield postgres
    else:
        yield InMemorySaver() if store == "memory" else None


async def trial(shape: Shape, saver: Saver, call: str) -> float:
    thread = uuid.uuid4().hex
    config: RunnableConfig = {"configurable": {"thread_id": thread}, "recursion_limit": 100_000}
    mode: Durability | None = "sync" if saver else None
    began = time.perf_counter()
    if call == "invoke":
        state = await shape.graph.ainvoke(shape.input, config, durability=mode)
        took = time.perf_counter() - began
        assert shape.is_right(state)
    else:
        updates = [None async for _ in shape.graph.astream(shape.input, config, stream_mode="updates", durability=mode)]
        took = time.perf_counter() - began
        assert len(updates) >= min(NODES, SUBJECTS, CALLS, ROUNDS)
    if saver:
        await saver.adelete_thread(thread)
    return took


async def main(pattern: str = "") -> None:
    stores = ["none", "memory", "sqlite"] + ["postgres"] * ("BENCH_POSTGRES" in os.environ)
    for build, store, call in itertools.product([chain, subgraphs, agent, wide], stores, ["invoke", "stream"]):
        name = f"shapes/{build.__name__}/{store}/{call}"
        if not re.search(pattern, name):
            continue
        async with open_store(store) as saver:
            shape, times = build(saver), list[float]()
            # A run of many seconds needs no repeat.
            while len(times) < 5 and sum(times) < 5:
                times.append(await trial(shape, saver, call))
        print(f"{name}: {statistics.median_low(times) * 1000:.1f} ms", flush=True)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
