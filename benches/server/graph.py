"""The graph `post` of graphs.rs, for LangGraph's development server."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Post(TypedDict):
    topic: str
    log: Annotated[list[str], operator.add]


# The nodes are async, which spares each a hop to a thread pool.
async def draft(state: Post) -> dict[str, list[str]]:
    return {"log": [f"draft {state['topic']}"]}


async def review(state: Post) -> dict[str, list[str]]:
    return {"log": [f"review {state['topic']}"]}


async def publish(state: Post) -> dict[str, list[str]]:
    return {"log": [f"publish {state['topic']}"]}


post = StateGraph(Post).add_sequence([draft, review, publish]).add_edge(START, "draft").compile()
