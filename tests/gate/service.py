"""A service on a loopback socket that says what a test tells it to, and replays its verdicts."""

import base64
import json
import threading
import time
from typing import NamedTuple

from foreshock import Client, Deposit
from foreshock.gate import Gate
from tests.support import KEY, wire

CREDIT = {"verdict": "CREDIT", "risk_level": "low"}
REJECT = {"verdict": "REJECT", "risk_level": "severe", "pool": "quarantine"}
REVIEW = {"verdict": "HOLD", "risk_level": "high"}
DEGRADED = {"verdict": "HOLD", "reason_codes": ["LIST_STALE"]}
LOST = CREDIT | {"lost": True}  # The verdict is stored, and a gateway answers 504.
HANG = "hang"

# Seconds for what must not run out of time, however slow the machine is.
TIMEOUT, LONG = 50, 300  # A client's timeout is shorter than the gate's lease.

ANN = {"operator": "ann", "reason": "checked the source of funds"}
BOB = {"operator": "bob", "reason": "agreed"}


DAY = 86400
TRANSFER = {
    "network": "ethereum",
    "asset": "USDC",
    "tx_hash": "0xab12",
    "transfer_index": 0,
    "to_address": "0xc0ffee",
}
# One hash in hex, base64 and base64url.
_HASH = bytes(range(224, 256))
TON_HASH = [
    _HASH.hex(),
    "0x" + _HASH.hex().upper(),
    base64.b64encode(_HASH).decode(),
    base64.urlsafe_b64encode(_HASH).decode(),
    base64.urlsafe_b64encode(_HASH).decode().rstrip("="),
]
DUPLICATE = "HELD REVIEW DUPLICATE_TRANSFER"
FAILED = "HELD ALERT CALLBACK_FAILED"


def deposit(ref="a", **fields):
    return Deposit(ref, **{"amount": "7351.25", "from_address": "0xfeedc0de"} | fields)


def standing(case):
    return f"{case.state} {case.next_step} {case.cause}"


def kinds(gate, ref="a"):
    return [event.kind for event in gate.history(ref)]


def by_two(action, ref="a", **arguments):
    action(ref, **ANN, **arguments)
    return action(ref, **BOB, **arguments)


def refs(cases):
    return " ".join(case.deposit.deposit_ref for case in cases)


def failing(callback):
    """Return a callback that does its work, and then raises."""

    def run(db, deposit, *rest):
        callback(db, deposit, *rest)
        raise OSError(f"no room for {deposit.amount} from {deposit.from_address}")

    return run


class UnhurriedGate(Gate):
    """Its sweeps finish their backlog on a slow machine too, unless a test sets `seconds`."""

    def sweep(self, **options):
        return super().sweep(**{"seconds": LONG} | options)


class Request(NamedTuple):
    ref: str
    round: int
    at: float
    body: bytes


class Service(wire.serve):
    """`answer` is a 200's fields, a status, HANG or raw bytes. `answers` overrides it by ref.

    It also serves as the gate's client, which runs `meanwhile` once, just before its next
    decision reaches the gate.
    """

    def __init__(self, host=None):
        """With a `host`, it serves TLS under that name, which the test must resolve to loopback."""
        tls, trust = wire.tls_pair(host) if host else (None, None)
        super().__init__(self._serve, tls)
        self.url = self.url.replace("127.0.0.1", host or "127.0.0.1")
        self.answer, self.answers, self.latency = CREDIT, {}, 0
        self.requests, self.stored, self.meanwhile = [], {}, None
        self.client = Client(self.url, KEY, timeout=TIMEOUT, max_attempts=1, ssl_context=trust)
        self.base_url = self.client.base_url
        self.may_answer = threading.Event()  # While a test clears it, each request waits.
        self.may_answer.set()
        self._lock = threading.Lock()

    def __exit__(self, *exc_info):
        self.may_answer.set()
        self.client.close()
        super().__exit__(*exc_info)

    def decide(self, deposit, *, round):
        decision = self.client.decide(deposit, round=round)
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile:
            meanwhile()
        return decision

    def rounds(self, ref="a"):
        return [request.round for request in self.requests if request.ref == ref]

    def _serve(self, peer):
        while peer.request():
            key, ref = peer.headers["Idempotency-Key"], json.loads(peer.body)["deposit_ref"]
            round = int(key.partition("-r")[2] or 0)
            self.requests.append(Request(ref, round, time.monotonic(), peer.body))
            answer = self.answers.get(ref, self.answer)
            if answer == HANG:
                return peer.wait_for_hang_up()
            self.may_answer.wait()
            time.sleep(self.latency)
            with self._lock:
                reply = self._reply(key, ref, answer)
            peer.send(reply)
        return None

    def _reply(self, key, ref, answer):
        if isinstance(answer, bytes):
            return answer
        if isinstance(answer, int):
            return wire.response({}, answer)
        if key in self.stored:
            return wire.response(self.stored[key], Idempotency_Replayed="true")
        self.stored[key] = answer | {"deposit_ref": ref}
        return wire.response({}, 504) if "lost" in answer else wire.response(self.stored[key])
