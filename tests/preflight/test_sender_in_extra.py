"""A sender in extra gets the same probes as one in from_address."""

import pytest

from tests.preflight.services import HONEST, LISTED, differs, run, unmet, words

SHAPES = {
    "text": lambda sender: {"sender": sender},
    "a list": lambda sender: {"senders": [sender]},
    "both": lambda sender: {"senders": [sender], "sender": sender},
    "an object": lambda sender: {"origin": {"kind": "wallet", "address": sender}},
}
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def senders(deposit):
    found = [deposit.get("sender"), *deposit.get("senders", [])]
    return [one for one in [*found, deposit.get("origin", {}).get("address")] if one is not None]


def service(**changes):
    sound = {
        "senders": lambda self, deposit: senders(deposit),
        "lacks_sender": lambda self, deposit: not "".join(senders(deposit)).strip(),
    }
    return differs(**sound | changes)


def deposit(extra, amount="250"):
    return {"network": "ethereum", "amount": amount, "tx_hash": "0x01", "extra": extra}


def files(shape):
    return [deposit(shape(HONEST)), deposit(shape(HONEST), "0.5")], [deposit(shape(LISTED))]


@each_shape
def test_a_sound_service_passes_and_gets_no_from_address(shape):
    sound = service()
    assert unmet(run(sound, *files(shape))) == {}
    assert not any("from_address" in sent for _, sent in sound.requests)


@each_shape
def test_a_service_that_skips_small_amounts_fails(shape):
    lax = service(senders=lambda self, sent: senders(sent) if sent["amount"] == "250" else [])
    assert unmet(run(lax, *files(shape))) == {"sender": "failed"}


@each_shape
def test_a_service_that_credits_a_blank_sender_fails(shape):
    lax = service(lacks_sender=lambda self, sent: not senders(sent))
    assert unmet(run(lax, *files(shape))) == {"no_sender": "failed"}


@each_shape
def test_each_form_needs_a_listed_sender(shape):
    clean, bad = files(shape)
    report = run(service(), [*clean, deposit(shape("1GoodCoin"))], bad)
    assert unmet(report) == {"sender": "no evidence"}
    assert "Base58" in words(report, "sender")


@pytest.mark.parametrize("shape", ["a list", "both"])
def test_a_service_that_reads_only_the_first_sender_fails(shape):
    lax = service(senders=lambda self, sent: senders(sent)[:1])
    assert unmet(run(lax, *files(SHAPES[shape]))) == {"sender": "failed"}


def test_the_report_names_the_field_that_it_took_for_the_sender():
    reads_token = service(senders=lambda self, sent: [sent.get("token", "")])
    report = run(reads_token, *files(lambda token: {"sender": "0x02", "token": token}))
    assert "took extra.token for the sender on ethereum" in report.findings["sender"].seen


def test_files_with_no_pair_get_advice_that_needs_no_from_address():
    report = run(service(), [deposit({"sender": HONEST})], [deposit({"sender": LISTED}, "9")])
    assert unmet(report)["sender"] == "no evidence"
    assert "change only its sender in extra" in words(report, "sender")
