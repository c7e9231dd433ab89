"""The service and the relay, each in a process of its own so that it isn't what is measured."""

import json
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import NamedTuple

from tests.support import wire
from tests.support.relay import Relay

SPAWN = multiprocessing.get_context("spawn")

# A ref that starts with one of these words gets that answer. One with `hang` gets none.
FAULTS = {
    "error": wire.response({}, 500),
    "limited": wire.response({}, 429, Retry_After=30, Idempotency_Replayed="true"),
}
VERDICTS = {"risk": {"verdict": "HOLD", "risk_level": "high"}}
CREDIT = {"verdict": "CREDIT", "risk_level": "low"}


class Server(NamedTuple):
    url: str
    count: Callable[[], int]  # The requests, or the round trips, so far.


def service(latency: float, spread: float = 0):
    """Each answer takes `latency` seconds, give or take `spread`."""
    return _in_a_process(_serve, latency, spread)


def relay(database: str, delay: float = 0):
    return _in_a_process(_relay, database, delay)


def _serve(parent: Connection, latency: float, spread: float) -> None:
    refs = []

    def answer(peer: wire.Peer) -> None:
        while peer.request():
            ref = json.loads(peer.body)["deposit_ref"]
            refs.append(ref)
            kind = ref.partition("_")[0]
            if kind == "hang":
                peer.wait_for_hang_up()
                return
            time.sleep(latency + random.uniform(-spread, spread))
            verdict = VERDICTS.get(kind, CREDIT) | {"deposit_ref": ref}
            peer.send(FAULTS.get(kind) or wire.response(verdict))

    with wire.serve(answer) as server:
        _report(parent, server.url, refs.__len__)


def _relay(parent: Connection, database: str, delay: float) -> None:
    with Relay(database, delay) as running:
        _report(parent, running.database_url, lambda: running.round_trips)


def _report(parent: Connection, url: str, count: Callable[[], int]) -> None:
    parent.send(url)
    while parent.recv():
        parent.send(count())


@contextmanager
def _in_a_process(run: Callable[..., None], *arguments: object) -> Iterator[Server]:
    def count() -> int:
        ours.send("count")
        return ours.recv()

    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=run, args=[theirs, *arguments], daemon=True)
    process.start()
    theirs.close()  # So that `recv` fails if the server does.
    try:
        yield Server(ours.recv(), count)
    finally:
        process.kill()
        process.join()
