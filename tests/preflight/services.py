"""A service that keeps every assumption, and services that each break one."""

import contextlib
import json
import threading

from foreshock import Client
from foreshock._deposit_json import deposit_from_json
from foreshock.preflight.report import MUSTS
from foreshock.preflight.run import Preflight
from foreshock.preflight.samples import Sample
from tests.support import KEY
from tests.support.wire import response, serve

HONEST, LISTED = "0x" + "c1ea" * 10, "0x" + "BaD0" * 10
CLEAN = {"network": "ethereum", "amount": "250", "tx_hash": "0x01", "from_address": HONEST}
BAD = CLEAN | {"from_address": LISTED}


class Sound:
    """Each method is one assumption. A reply is a status, a body and headers."""

    def __init__(self):
        self.stored = {}
        self.requests = []
        self.lock = threading.Lock()

    def __call__(self, peer):
        while peer.request():
            deposit = json.loads(peer.body)
            self.requests.append((peer.headers, deposit))
            status, body, headers = self.reply(peer.headers, deposit)
            peer.send(response(body, status, **headers))

    def reply(self, headers, deposit):
        if not self.admits(headers):
            return 401, {"title": "Unauthorized"}, {}
        with self.lock:
            key = self.storage_key(headers["Idempotency-Key"], deposit)
            if key not in self.stored:
                self.stored[key] = deposit, self.screen(deposit)
                return self.answer(deposit, self.stored[key][1])
            first, verdict = self.stored[key]
            return self.replay(deposit, verdict) if first == deposit else self.clash(key, deposit)

    def admits(self, headers):
        return headers["Authorization"] == f"Bearer {KEY}"

    def storage_key(self, key, deposit):
        return key

    def senders(self, deposit):
        return [deposit.get("from_address", ""), *deposit.get("senders", [])]

    def is_bad(self, deposit):
        listed = LISTED.lower() in map(str.lower, self.senders(deposit))
        return listed or deposit.get("memo") == "ransom"

    def lacks_sender(self, deposit):
        return not (deposit.get("from_address") or deposit.get("sender", "")).strip()

    def screen(self, deposit):
        if self.lacks_sender(deposit):
            return {"verdict": "HOLD"}
        return self.stop if self.is_bad(deposit) else self.credit

    @property
    def credit(self):
        return {"verdict": "CREDIT", "reason_codes": []}

    @property
    def stop(self):
        return {"verdict": "REJECT", "pool": "quarantine", "reason_codes": ["SANCTIONS"]}

    def answer(self, deposit, verdict, **headers):
        return 200, verdict | {"deposit_ref": deposit["deposit_ref"]}, headers | {"X_Request_ID": 1}

    def replay(self, deposit, verdict):
        return self.answer(deposit, verdict, Idempotency_Replayed="true")

    def clash(self, key, deposit):
        return 409, {"title": "Another body"}, {}


def differs(**changes):
    """Return a service that is sound but for these methods and values."""
    return type("Differs", (Sound,), changes)()


def run(service, clean=(CLEAN,), bad=(BAD,), header=None, key=KEY, accept=(), **options):
    """Run a preflight against a script of a server, or a URL."""

    def samples(name, lines):
        deposits = [deposit_from_json({"deposit_ref": "mine"} | line)[0] for line in lines]
        return [Sample.of(f"{name} line {n}", deposit) for n, deposit in enumerate(deposits, 1)]

    with contextlib.ExitStack() as stack:
        url = service if isinstance(service, str) else stack.enter_context(serve(service)).url

        def connect(key, header):
            return stack.enter_context(Client(url, key, auth_header=header, **options))

        preflight = Preflight(connect, key, header, samples("clean", clean), samples("bad", bad))
        calls = []
        report = preflight.run(lambda: calls.append(None), lambda seconds: None, accept)
    assert len(calls) <= preflight.most_screenings
    return report


def unmet(report):
    """The status of each must that didn't pass."""
    statuses = {name: report.findings[name].status for name in MUSTS}
    assert report.passed is (
        set(statuses.values()) <= {"passed", "accepted"} and not report.rehearsal
    )
    return {name: status for name, status in statuses.items() if status != "passed"}


def words(report, name):
    return f"{report.findings[name].seen} {report.findings[name].advice}"
