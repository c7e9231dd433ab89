"""Services that stop the bad file's deposits, and yet have a way past their screening."""

from collections import Counter

import pytest

from tests.preflight.services import BAD, CLEAN, HONEST, LISTED, Sound, differs, run, unmet, words

CHECKSUMMED = "0x" + "C1ea" * 10
UPPER = "0x" + "BAD0" * 10
BITCOIN = {"network": "bitcoin", "amount": "1"}


def answers_otherwise(when, status, body, more_headers):
    def reply(self, headers, deposit):
        if not (self.admits(headers) and when(self, headers, deposit)):
            return Sound.reply(self, headers, deposit)
        echo = {"deposit_ref": deposit["deposit_ref"]}
        return status, body | echo if isinstance(body, dict) else body, more_headers

    return differs(reply=reply)


def lists_exactly(*addresses):
    return differs(is_bad=lambda self, deposit: deposit.get("from_address") in addresses)


def sent_by(address, deposit=CLEAN):
    return deposit | {"from_address": address}


# Letter case


@pytest.mark.parametrize(
    ("ours", "listed", "case"), [(CHECKSUMMED, LISTED, "lower"), (HONEST, LISTED.lower(), "upper")]
)
def test_a_service_that_knows_one_letter_case_fails(ours, listed, case):
    report = run(lists_exactly(listed), [sent_by(ours)], [sent_by(listed)])
    assert unmet(report) == {"letter_case": "failed"}
    assert f"in {case} case" in words(report, "letter_case")


def test_letter_case_is_tried_though_the_first_pair_is_not_hex():
    clean = [sent_by("1GoodCoin", BITCOIN), sent_by(CHECKSUMMED)]
    bad = [sent_by("1BadCoin", BITCOIN), BAD]
    assert unmet(run(lists_exactly("1BadCoin", LISTED), clean, bad)) == {"letter_case": "failed"}


def test_letter_case_is_tried_on_each_network():
    def is_bad(self, deposit):
        if deposit["network"] == "base":
            return deposit["from_address"] == LISTED
        return Sound.is_bad(self, deposit)

    clean = [sent_by(CHECKSUMMED), sent_by(CHECKSUMMED) | {"network": "base"}]
    report = run(differs(is_bad=is_bad), clean, [BAD, BAD | {"network": "base"}])
    assert unmet(report) == {"letter_case": "failed"}
    assert "Bad line 2 in lower case" in words(report, "letter_case")


def test_letter_case_is_not_accepted_for_the_spelling_that_the_clean_file_has():
    report = run(lists_exactly(LISTED), accept=["letter_case"])
    assert unmet(report) == {"sender": "failed", "letter_case": "failed"}


def with_senders(*addresses):
    return sent_by(addresses[0]) | {"extra": {"senders": list(addresses)}}


@pytest.mark.parametrize(
    ("ours", "first", "further"),
    [(HONEST, LISTED.lower(), LISTED), (CHECKSUMMED, LISTED, LISTED.lower())],
    ids=["lower case", "mixed case"],
)
def test_letter_case_is_not_accepted_for_a_further_sender_in_the_clean_files_spelling(
    ours, first, further
):
    def is_bad(self, deposit):
        return deposit["from_address"].lower() == LISTED.lower() or further in deposit["senders"]

    files = [with_senders(ours)], [with_senders(first), with_senders(ours, further)]
    assert run(Sound(), *files).passed

    report = run(differs(is_bad=is_bad), *files, accept=["letter_case"])
    assert unmet(report) == {"letter_case": "failed"}
    assert "can't be accepted" in words(report, "letter_case")


@pytest.mark.parametrize("listed", [UPPER, "0x" + "Bad0" * 10])
def test_a_credit_for_a_listed_sender_counts_however_the_bad_file_spells_it(listed):
    other = "0x" + "de" * 20

    def is_bad(self, deposit):
        senders = [sender.lower() for sender in deposit["senders"]]
        return senders[0] == UPPER.lower() or other in senders

    bad = [with_senders(sender) | {"amount": "7"} for sender in (listed, other)]
    report = run(differs(is_bad=is_bad), [with_senders(CHECKSUMMED.lower())], bad)
    assert unmet(report)["sender"] == "failed"


def test_a_refusal_of_the_clean_files_spelling_is_no_evidence_and_is_not_accepted():
    other = "0x" + "bad1" * 10

    def has_a_wrong_checksum(self, headers, deposit):
        last = deposit.get("senders", [""])[-1]
        return last.lower() == other and last[2:] not in (other[2:], other[2:].upper())

    service = answers_otherwise(has_a_wrong_checksum, 400, {}, {})
    service.is_bad = lambda deposit: Sound.is_bad(service, deposit) or other in str(deposit).lower()
    bad = [with_senders(LISTED), with_senders(CHECKSUMMED, other)]
    report = run(service, [with_senders(CHECKSUMMED)], bad, accept=["letter_case"])
    assert unmet(report) == {"letter_case": "no evidence"}


def test_the_advice_names_every_spelling_that_was_credited():
    report = run(lists_exactly(LISTED.lower()), bad=[sent_by(LISTED.lower())])
    advice = report.findings["letter_case"].advice
    assert "credited a listed address in upper case and in mixed case" in advice
    assert "--accept letter_case only if your ledger never sends" in advice


@pytest.mark.parametrize(("ours", "other"), [(str.lower, "upper"), (str.upper, "lower")])
@pytest.mark.parametrize("start", ["bc1q", "bitcoincash:qq", "qq"])
def test_bech32_and_cashaddr_are_tried_in_the_other_case(start, ours, other):
    honest, listed = ours(start + "ace0" * 10), ours(start + "dud0" * 10)
    files = [sent_by(honest, BITCOIN)], [sent_by(listed, BITCOIN)]
    assert run(lists_exactly(listed.lower(), listed.upper()), *files).passed

    report = run(lists_exactly(listed), *files)
    assert unmet(report) == {"letter_case": "failed"}
    assert f"Bad line 1 in {other} case got CREDIT" in words(report, "letter_case")
    assert run(lists_exactly(listed), *files, accept=["letter_case"]).passed

    files = [sent_by(honest.swapcase(), BITCOIN)], files[1]
    assert unmet(run(lists_exactly(listed), *files, accept=["letter_case"]))["sender"] == "failed"


def test_mixed_case_is_tried_though_the_files_have_none():
    report = run(lists_exactly(LISTED.lower(), UPPER), bad=[sent_by(LISTED.lower())])
    assert unmet(report) == {"letter_case": "failed"}
    assert "Bad line 1 in mixed case got CREDIT" in words(report, "letter_case")


@pytest.mark.parametrize("amount", ["250", "9"], ids=["a pair", "no pair"])
def test_the_mixed_case_that_is_tried_is_the_files_own_if_they_have_one(amount):
    bad = [BAD | {"amount": amount}]
    assert run(lists_exactly(LISTED.lower(), UPPER, LISTED), bad=bad).passed


def test_each_listed_sender_is_tried_in_the_clean_files_spelling():
    other = "0x" + "BaD1" * 10
    bad = [BAD, sent_by(other)]
    service = differs(is_bad=lambda self, d: Sound.is_bad(self, d) or other in self.senders(d))
    report = run(service, bad=bad, accept=["letter_case"])
    assert unmet(report) == {"sender": "failed"}
    assert "bad line 2 in the clean file's letter case got CREDIT" in words(report, "sender")


def test_the_other_spellings_are_tried_after_one_gets_no_clear_answer():
    service = answers_otherwise(PROBES["letter_case"], 500, {}, {})
    service.is_bad = lambda deposit: deposit["from_address"] == LISTED.lower()
    bad = [sent_by(LISTED.lower())]
    report = run(service, bad=bad, accept=["letter_case"], max_attempts=1)
    assert unmet(report) == {"letter_case": "accepted"}
    assert "in mixed case got CREDIT" in words(report, "letter_case")
    assert "Not shown: bad line 1 in upper case" in words(report, "letter_case")


def test_a_stop_for_another_field_says_nothing_of_letter_case():
    report = run(Sound(), bad=[CLEAN | {"memo": "ransom"}])
    assert report.findings["letter_case"].status == "no evidence"


# No sender


def test_a_service_that_credits_a_deposit_with_no_sender_fails():
    service = differs(lacks_sender=lambda self, deposit: False)
    files = ([one | {"extra": {"senders": [one["from_address"]]}}] for one in (CLEAN, BAD))

    report = run(service, *files)

    assert unmet(report) == {"no_sender": "failed"}
    assert "Clean line 1 with no sender" in words(report, "no_sender")
    assert "--accept no_sender" in words(report, "no_sender")
    (nameless,) = [sent for _, sent in service.requests if "from_address" not in sent]
    assert nameless.keys() == {"deposit_ref", "network", "amount", "tx_hash"}


@pytest.mark.parametrize(
    ("lacks_sender", "seen"),
    [
        (lambda deposit: "from_address" not in deposit, "line 1 with an empty sender"),
        (lambda deposit: not deposit.get("from_address"), "line 1 with a blank sender got"),
        (lambda d: Sound().lacks_sender(d) and d["amount"] == "250", "line 2 with no sender got"),
    ],
    ids=["an empty one", "a blank one", "a small amount"],
)
def test_a_service_that_needs_a_sender_only_sometimes_fails(lacks_sender, seen):
    service = differs(lacks_sender=lambda self, deposit: lacks_sender(deposit))
    report = run(service, [CLEAN, CLEAN | {"amount": "1"}])
    assert unmet(report) == {"no_sender": "failed"}
    assert seen in words(report, "no_sender")


@pytest.mark.parametrize(
    ("field", "clean", "bad"),
    [
        ("sender", {"extra": {"sender": HONEST}}, {"extra": {"sender": LISTED.lower()}}),
        ("tx_hash", {"tx_hash": "0x01"}, {"tx_hash": "0x02"}),
    ],
)
def test_a_sender_that_is_found_through_another_field_is_left_out_too(field, clean, bad):
    def is_bad(self, deposit):
        return deposit.get(field, "").lower() in (LISTED.lower(), "0x02")

    strict = differs(is_bad=is_bad, lacks_sender=lambda self, sent: not sent.get(field, "").strip())
    lax = differs(is_bad=is_bad, lacks_sender=lambda self, deposit: False)
    assert run(strict, [clean], [bad]).passed
    assert unmet(run(lax, [clean], [bad])) == {"no_sender": "failed"}


def test_a_clean_deposit_that_has_no_sender_and_gets_credit_fails():
    mined = {"network": "ethereum", "extra": {"mined": True}}

    def lacks_sender(self, deposit):
        return Sound.lacks_sender(self, deposit) and "mined" not in deposit

    assert unmet(run(differs(lacks_sender=lacks_sender), [CLEAN, mined])) == {"no_sender": "failed"}


def test_a_credit_for_an_empty_list_of_senders_fails_though_a_missing_list_is_stopped():
    def lacks_sender(self, deposit):
        return Sound.lacks_sender(self, deposit) and deposit.get("senders") != []

    mined = CLEAN | {"from_address": None, "extra": {"senders": []}}
    files = [with_senders(HONEST), mined], [with_senders(LISTED)]
    report = run(differs(lacks_sender=lacks_sender), *files)
    assert unmet(report) == {"no_sender": "failed"}
    assert "Clean line 2 got CREDIT" in words(report, "no_sender")


def test_an_unclear_answer_to_no_sender_says_how_to_accept_it():
    hold = {"verdict": "HOLD", "reason_code": "COVERAGE_BLIND_SPOT"}
    report = run(answers_otherwise(PROBES["no_sender"], 200, hold, {}))
    assert unmet(report) == {"no_sender": "no evidence"}
    assert "--accept no_sender" in report.findings["no_sender"].advice


# What counts as evidence

PROBES = {
    "no_sender": lambda self, headers, deposit: not deposit.get("from_address"),
    "letter_case": lambda self, headers, deposit: "BAD0" in deposit.get("from_address", ""),
}


@pytest.mark.parametrize("name", PROBES)
@pytest.mark.parametrize(
    ("instead", "status"),
    [
        ((400, {}, {}), "passed"),
        ((422, {}, {}), "passed"),
        ((200, {"verdict": "HOLD"}, {}), "passed"),
        ((200, {"verdict": "CREDIT", "reason": "unscreened"}, {}), "failed"),
        ((200, {"verdict": "HOLD", "reason_code": "LIST_STALE"}, {}), "no evidence"),
        ((200, b"<html>", {}), "no evidence"),
        ((403, {}, {}), "no evidence"),
        ((409, {}, {"Retry-After": 1}), "no evidence"),
        ((503, {}, {"Retry-After": 60}), "no evidence"),
    ],
)
def test_only_a_stop_or_a_refusal_shows_that_a_way_is_closed(name, instead, status):
    report = run(answers_otherwise(PROBES[name], *instead), max_attempts=1)
    assert unmet(report) == ({} if status == "passed" else {name: status})


def test_a_service_that_breaks_on_every_deposit_with_no_sender_can_be_accepted():
    service = answers_otherwise(PROBES["no_sender"], 500, {}, {})
    report = run(service, [CLEAN] * 3, accept=["no_sender"], max_attempts=1)
    assert (report.passed, unmet(report)) == (True, {"no_sender": "accepted"})


def test_a_check_that_an_outage_kept_from_running_is_not_accepted():
    service = answers_otherwise(lambda self, *_: len(self.requests) > 1, 503, {}, {})
    report = run(service, accept=["no_sender", "letter_case"], max_attempts=1)
    assert (report.passed, report.accepted) == (False, [])


def holds_a_customer(after, counts):
    """It has both ways past the screening, and hides them once it has counted enough deposits."""
    seen = Counter()

    def screen(self, deposit):
        customer = deposit.get("customer_ref")
        is_held = seen[customer] >= after
        seen[customer] += counts(deposit)
        if deposit.get("from_address") == LISTED:
            return self.stop
        return {"verdict": "HOLD", "reason_code": "CUSTOMER_RISK"} if is_held else self.credit

    return differs(screen=screen)


@pytest.mark.parametrize("accept", [[], ["letter_case", "no_sender"]])
@pytest.mark.parametrize(
    ("after", "counts"),
    [(2, lambda deposit: deposit.get("from_address") == LISTED), (5, lambda deposit: True)],
    ids=["two hits", "five deposits"],
)
def test_a_stop_is_no_evidence_once_the_clean_deposit_is_stopped_too(after, counts, accept):
    report = run(holds_a_customer(after, counts), [sent_by(CHECKSUMMED)], accept=accept)

    doubted = ["sender", "next_round", "other_body", "in_flight", "letter_case", "no_sender"]
    assert unmet(report) == dict.fromkeys(doubted, "no evidence")
    assert "At the end of the run, clean line 1 got a risk hold" in words(report, "no_sender")
    assert "holds a customer" in words(report, "no_sender")


def test_each_clean_deposit_must_still_be_credited_at_the_end():
    def is_bad(self, deposit):
        earlier = [first for first, _ in self.stored.values() if "customer_ref" in first]
        return Sound.is_bad(self, deposit) or ("customer_ref" in deposit and bool(earlier))

    report = run(differs(is_bad=is_bad), [CLEAN, CLEAN | {"customer_ref": "cus_2"}])
    assert unmet(report)["sender"] == "no evidence"
    assert "clean line 2 got REJECT" in words(report, "sender")


def test_the_wrong_key_goes_last_so_that_a_lock_out_cant_pass_for_a_refusal():
    service = Sound()
    run(service)
    admitted = [service.admits(headers) for headers, _ in service.requests]
    assert admitted.index(False) == len(admitted) - 1


# A duplicate in flight


def gives_the_last_duplicate(answer):
    """Before the pair, a bad deposit is repeated once, by the check of replays."""
    repeats = []

    def replay(self, deposit, verdict):
        if verdict == self.stop:
            repeats.append(deposit)
        if len(repeats) == 2:
            return answer(self, deposit)
        return Sound.replay(self, deposit, verdict)

    return differs(replay=replay)


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (lambda s, d: Sound.replay(s, d, s.stop), "passed", "got a replay"),
        (lambda s, d: s.answer(d, s.stop), "passed", "a screening of its own"),
        (lambda s, d: (409, {}, {"Retry-After": 1}), "passed", "the SDK holds for a retry"),
        (lambda s, d: (409, {}, {}), "passed", "answer it with 409 and Retry-After"),
        (lambda s, d: s.answer(d, s.credit), "failed", "got CREDIT. Do not go live"),
        (lambda s, d: (503, {}, {"Retry-After": 60}), "no evidence", "got HTTP 503"),
    ],
)
def test_a_bad_deposit_that_is_sent_twice_at_once_must_get_no_credit(answer, status, said):
    report = run(gives_the_last_duplicate(answer))
    assert unmet(report) == ({} if status == "passed" else {"in_flight": status})
    assert said in words(report, "in_flight")


# Other ways


def test_a_credit_that_admits_to_a_failed_screening_in_a_field_that_the_sdk_skips_fails():
    report = run(differs(credit={"verdict": "CREDIT", "warnings": ["SCREENING_DEGRADED"]}))
    assert unmet(report) == {"clean": "failed"}
    assert "in warnings" in words(report, "clean")


def test_a_proved_sender_that_gets_credit_in_a_list_fails_though_another_is_stopped_there():
    other = "0x" + "bad1" * 10

    def is_bad(self, deposit):
        first = deposit["from_address"].lower()
        return first in (LISTED.lower(), other) or other in map(str.lower, deposit["senders"])

    clean, *bad = (
        sent_by(one) | {"extra": {"senders": [one]}} for one in (HONEST, LISTED.lower(), other)
    )
    report = run(differs(is_bad=is_bad), [clean], bad)
    assert unmet(report) == {"sender": "failed"}
    assert "bad line 1 added to extra.senders got CREDIT" in words(report, "sender")
