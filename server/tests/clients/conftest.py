"""Servers of the tests' own, on loopback."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from langgraph_sdk import get_sync_client


class Server:
    def __init__(self, database: str | Path, port: int = 0):
        command = [os.environ["THROUGHLINE_TEST_SERVER"], str(database), str(port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.url = self.process.stdout.readline().strip()
        self.port = int(self.url.rsplit(":", 1)[1])
        self.client: Any = get_sync_client(url=self.url, api_key=None, timeout=60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start() -> Iterator[Callable[..., Server]]:
    servers: list[Server] = []

    def start(database: str | Path, port: int = 0) -> Server:
        servers.append(Server(database, port))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start, tmp_path):
    return start(tmp_path / "runs.db")


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


def until(condition: Callable[[], Any]) -> Any:
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


def release(client: Any, label: str) -> None:
    client.store.put_item(["release"], label, {})
