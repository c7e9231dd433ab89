import time

import pytest

from foreshock.preflight import notes
from tests.preflight.services import BAD, CLEAN, Sound, differs, run, words


def test_a_sound_service_gets_plain_notes():
    report = run(Sound())
    assert words(report, "echo") == words(report, "request_id") == "Yes, in every verdict. "
    assert words(report, "reasons") == "Reasons came in reason_codes, which the SDK reads. "
    assert words(report, "latency").endswith("The default timeout is 5 s. ")


def bare(self, deposit, verdict, **headers):
    return 200, verdict, headers


@pytest.mark.parametrize(
    ("change", "note", "said"),
    [
        ({"answer": bare}, "echo", "No. Each call without an echo takes a new connection"),
        ({"answer": bare}, "request_id", "No. Quote a record's idempotency_key"),
        ({"stop": {"verdict": "REJECT"}}, "reasons", "No reason came."),
        ({"stop": {"verdict": "REJECT", "a": {"reasons": [1]}}}, "reasons", "only in a.reasons"),
    ],
)
def test_a_difference_that_credits_nothing_is_only_a_note(change, note, said):
    report = run(differs(**change))
    assert report.passed
    assert said in words(report, note)


def test_a_latency_near_the_timeout_is_pointed_out(monkeypatch):
    def screen(self, deposit):
        time.sleep(0 if self.stored else 0.06)
        return Sound.screen(self, deposit)

    monkeypatch.setattr(notes, "TIMEOUT", 0.1)
    assert "Give the client a longer timeout" in words(run(differs(screen=screen)), "latency")


def test_the_fields_that_are_not_proved_are_named():
    report = run(Sound(), bad=[BAD, CLEAN | {"memo": "ransom"}])
    assert report.findings["fields"].seen == (
        "Proved: from_address and memo. Not proved: amount, network and tx_hash."
    )


def test_an_echo_is_claimed_only_for_the_responses_that_could_be_read():
    report = run(differs(stop={"verdict": "REJECT", "hits": "x" * 5000}))
    assert "too long to tell" in words(report, "echo")
