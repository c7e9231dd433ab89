import time

import pytest

from foreshock.preflight import notes
from tests.preflight.services import BAD, CLEAN, Sound, differs, run, words


def test_a_sound_service_gets_plain_notes():
    report = run(Sound())
    assert words(report, "echo") == words(report, "request_id") == "Yes, in every verdict. "
    assert words(report, "reasons") == "Reasons came in reason_codes, which the SDK reads. "
    assert words(report, "in_flight") == "A replay of the first request's verdict. "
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


@pytest.mark.parametrize(
    ("duplicate", "said"),
    [
        ((409, {}, {"Retry-After": 1}), "HTTP 409, which the SDK holds for a retry"),
        ((409, {}, {}), "HTTP 409, which the SDK holds with an ALERT"),
        (None, "A screening of its own"),
    ],
)
def test_what_a_duplicate_in_flight_gets_is_noted(duplicate, said):
    # The duplicates are the last requests, and come after the wrong key.
    def reply(self, headers, deposit):
        if not self.admits(headers):
            self.replay = lambda deposit, verdict: duplicate or self.answer(deposit, verdict)
        return Sound.reply(self, headers, deposit)

    report = run(differs(reply=reply))
    assert report.passed
    assert said in words(report, "in_flight")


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


def test_a_credit_with_no_sender_is_noted():
    service = Sound()
    report = run(
        service, *([one | {"extra": {"senders": [one["from_address"]]}}] for one in (CLEAN, BAD))
    )

    assert report.passed
    assert "Clean line 1 with no sender got CREDIT." in words(report, "no_sender")
    assert "examples/plain does. The gate holds it as NO_SENDER" in words(report, "no_sender")
    (nameless,) = [sent for _, sent in service.requests if "from_address" not in sent]
    assert nameless.keys() == {"deposit_ref", "network", "amount", "tx_hash"}


@pytest.mark.parametrize(
    ("instead", "said"),
    [
        ((400, {}, {}), "No: it got HTTP 400."),
        ((200, {"verdict": "HOLD"}, {}), "No: it got a risk hold."),
        ((503, {}, {"Retry-After": 1}), "Not seen: it got HTTP 503."),
    ],
)
def test_only_a_refusal_shows_that_a_sender_is_required(instead, said):
    def reply(self, headers, deposit):
        return Sound.reply(self, headers, deposit) if "from_address" in deposit else instead

    assert run(differs(reply=reply)).findings["no_sender"].seen == said
