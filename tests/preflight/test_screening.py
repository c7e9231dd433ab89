import pytest

from tests.preflight import services
from tests.preflight.services import BAD, CLEAN, HONEST, LISTED, Sound, differs, run, words

OTHER = "0x" + "07e4" * 10
UNPROVED = {"sender": "no evidence"}


def unmet(report):
    """If the sender isn't proved, leave out the checks that build on that proof."""
    statuses = services.unmet(report)
    built_on_it = ("letter_case", "in_flight", "no_sender") if "sender" in statuses else ()
    return {name: status for name, status in statuses.items() if name not in built_on_it}


def reads(name):
    return differs(senders=lambda self, deposit: [deposit.get(name, "")])


def test_a_sound_service_passes_and_sees_only_new_refs():
    service = Sound()
    report = run(service)
    assert (unmet(report), report.proved_fields, report.rehearsal) == ({}, ["from_address"], False)
    refs = {deposit["deposit_ref"] for _, deposit in service.requests}
    assert all(ref.startswith("preflight-") for ref in refs)

    service.requests.clear()
    assert run(service).passed
    assert not refs & {deposit["deposit_ref"] for _, deposit in service.requests}


@pytest.mark.parametrize(
    ("credit", "seen"),
    [
        ({"verdict": "CREDIT", "Reason": "ok"}, "caused by the field Reason."),
        ({"verdict": "CREDIT", "reason_codes": ["OK"]}, "by the field reason_codes."),
        ({"verdict": "CREDIT", "fail_closed_action": "HOLD"}, "field fail_closed_action"),
        ({"verdict": "CREDIT", "reason": "ok", "z": "x" * 5000}, "too long to show"),
        ({"verdict": "credit"}, 'UNRECOGNIZED, caused by the verdict "credit"'),
    ],
)
def test_the_field_that_holds_every_credit_is_named(credit, seen):
    report = run(differs(credit=credit))
    assert unmet(report)["clean"] == "failed"
    assert seen in words(report, "clean")


@pytest.mark.parametrize(
    ("credit", "status"),
    [
        ({"verdict": "REJECT"}, "failed"),
        ({"verdict": "HOLD"}, "failed"),
        ({"verdict": "HOLD", "reason_code": "LIST_STALE"}, "no evidence"),
    ],
)
def test_a_service_that_credits_nothing_proves_nothing(credit, status):
    report = run(differs(credit=credit))
    assert unmet(report) == {"clean": status, "other_body": "no evidence"} | UNPROVED
    assert "No field is proved to be read" in words(report, "fields")


def test_a_service_that_ignores_from_address_fails():
    report = run(reads("sender"), bad=[BAD] * 30)
    assert unmet(report) == {"bad": "failed"} | UNPROVED
    assert "bad line 3 and 27 more got CREDIT. Do not go live." in words(report, "bad")


def test_one_credit_among_many_stops_fails():
    report = run(Sound(), bad=[BAD, BAD, CLEAN | {"from_address": OTHER}, BAD])
    assert unmet(report) == {"bad": "failed"}
    assert report.findings["bad"].seen == "Bad line 3 got CREDIT."


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        ({"verdict": "HOLD"}, "passed"),
        ({"verdict": "HOLD", "reason_code": "SANCTIONS", "reason": "On a list."}, "passed"),
        ({"verdict": "HOLD", "reason_code": "SANCTIONS", "hits": "x" * 5000}, "passed"),
        ({"verdict": "REJECT", "reasons": ["SANCTIONS"], "list_stale": False}, "passed"),
        ({"verdict": "CREDIT", "reason_codes": ["SANCTIONS"]}, "failed"),
        ({"verdict": "DENY"}, "no evidence"),
        ({"verdict": "HOLD", "reason_codes": ["SCREENING_DEGRADED"]}, "no evidence"),
        ({"verdict": "HOLD", "reason_codes": ["LIST_STALE", "OTHER"]}, "no evidence"),
        ({"verdict": "HOLD", "reason_codes": [{"code": "X"}]}, "no evidence"),
        ({"verdict": "HOLD", "reasons": ["X"]}, "no evidence"),
        ({"verdict": "HOLD", "details": {"reason": "X"}}, "no evidence"),
        ({"verdict": "HOLD", "codes": ["list_stale"]}, "no evidence"),
        ({"verdict": "HOLD", "fail_closed_action": "HOLD"}, "no evidence"),
        ({"verdict": "HOLD", "hits": "x" * 5000, "reasons": ["LIST_STALE"]}, "no evidence"),
        ({"verdict": "REJECT", "reason_code": "DECISION_TIMEOUT"}, "no evidence"),
    ],
)
def test_only_a_reject_or_a_risk_hold_is_evidence(stop, status):
    report = run(differs(stop=stop))
    assert unmet(report) == ({} if status == "passed" else {"bad": status} | UNPROVED)


def test_a_hold_under_degraded_coverage_is_no_evidence():
    def answer(self, deposit, verdict, **headers):
        return Sound.answer(self, deposit, verdict, Foreshock_Coverage_Health="degraded", **headers)

    report = run(differs(answer=answer, stop={"verdict": "HOLD"}))
    assert unmet(report) == {"bad": "no evidence"} | UNPROVED
    assert "Coverage was degraded" in words(report, "clean")


def test_a_bad_deposit_that_is_refused_with_400_is_no_evidence():
    def reply(self, headers, deposit):
        if "memo" in deposit:
            return 400, {"detail": "memo is unknown"}, {}
        return Sound.reply(self, headers, deposit)

    report = run(differs(reply=reply), bad=[BAD, BAD | {"memo": "x"}])
    assert unmet(report) == {"bad": "no evidence"}
    assert 'got HTTP 400. The response: {"detail": "memo is unknown"}' in words(report, "bad")


def test_a_deposit_that_is_stopped_for_its_memo_hides_no_unread_sender():
    report = run(reads("sender"), bad=[BAD | {"memo": "ransom"}])
    assert unmet(report) == UNPROVED | {"sender": "failed"}
    assert "Clean line 1 with the sender of bad line 1" in words(report, "sender")


def test_a_proof_of_another_field_is_not_enough():
    report = run(Sound(), bad=[CLEAN | {"memo": "ransom"}])
    assert (unmet(report), report.proved_fields) == ({"sender": "no evidence"}, ["memo"])


def test_files_with_no_pair_get_one_made():
    innocent = CLEAN | {"from_address": OTHER, "memo": "ransom"}
    report = run(Sound(), bad=[innocent, BAD | {"amount": "9", "tx_hash": "0x02"}])
    assert (unmet(report), report.proved_fields) == ({}, ["from_address"])


def test_a_service_that_stops_whatever_it_has_seen_before_proves_nothing():
    def is_bad(self, deposit):
        return any(first["tx_hash"] == deposit["tx_hash"] for first, _ in self.stored.values())

    report = run(differs(is_bad=is_bad))
    assert unmet(report) == {"clean": "failed"} | UNPROVED
    assert "leave tx_hash out" in words(report, "clean")


@pytest.mark.parametrize("bad", [BAD, BAD | {"tx_hash": "0x02"}], ids=["a pair", "no pair"])
def test_a_service_that_skips_small_amounts_fails(bad):
    def is_bad(self, deposit):
        return deposit["amount"] != "0.01" and Sound.is_bad(self, deposit)

    clean = [CLEAN, CLEAN | {"amount": "7"}, CLEAN | {"amount": "0.01"}]
    assert run(Sound(), clean, [bad]).passed

    report = run(differs(is_bad=is_bad), clean, [bad])
    assert unmet(report) == {"sender": "failed"}
    assert "Clean line 3 with the sender of bad line 1" in words(report, "sender")


def test_the_sender_must_be_read_on_each_network():
    def is_bad(self, deposit):
        return deposit["network"] == "ethereum" and Sound.is_bad(self, deposit)

    clean = [CLEAN, CLEAN | {"network": "base"}]
    assert run(Sound(), clean).passed

    report = run(differs(is_bad=is_bad), clean)
    assert unmet(report) == {"sender": "no evidence"}
    assert "The bad file needs a copy of a clean deposit on base" in words(report, "sender")


def test_no_other_field_stands_in_for_a_from_address_that_is_sent():
    bad = [{"extra": {"sender": LISTED}}, {"from_address": LISTED, "memo": "ransom"}]
    report = run(reads("sender"), [{"extra": {"sender": HONEST}}], bad)
    assert unmet(report) == {"sender": "failed"}


def under_both_names(deposit):
    return deposit | {"extra": {"sender": deposit["from_address"]}}


@pytest.mark.parametrize("bad", [BAD, BAD | {"amount": "9"}], ids=["a pair", "no pair"])
def test_the_sender_can_be_repeated_under_the_services_own_name(bad):
    report = run(reads("sender"), [under_both_names(CLEAN)], [under_both_names(bad)])
    assert report.passed
    assert "names each sender in extra.sender and from_address" in words(report, "sender")


def test_fields_that_changed_together_are_not_each_proved():
    report = run(reads("sender"), [under_both_names(CLEAN)], [under_both_names(BAD)])
    assert report.proved_fields == []
    assert "only together: extra.sender and from_address" in words(report, "fields")


def test_a_clean_deposit_that_lacks_the_services_own_name_fails():
    report = run(reads("sender"), [under_both_names(CLEAN), CLEAN], [under_both_names(BAD)])
    assert unmet(report) == {"sender": "failed"}
    assert "Clean line 2 with the sender of bad line 1" in words(report, "sender")


def test_the_sender_can_be_in_extra_alone():
    clean, bad = ({"extra": {"sender": one}} for one in (HONEST, LISTED.lower()))
    report = run(reads("sender"), [clean], [bad])
    assert (unmet(report), report.proved_fields) == ({}, ["extra.sender"])


@pytest.mark.parametrize(
    ("service", "status"),
    [
        (Sound(), "passed"),
        (reads("from_address"), "failed"),
        (differs(senders=lambda self, deposit: deposit.get("senders", [])[:1]), "failed"),
    ],
    ids=["all", "from_address alone", "the first alone"],
)
def test_a_list_of_senders_must_be_read_to_its_end(service, status):
    clean, bad = (one | {"extra": {"senders": [one["from_address"]]}} for one in (CLEAN, BAD))
    report = run(service, [clean], [bad])
    assert unmet(report) == ({} if status == "passed" else {"sender": status})
    assert "extra.senders" in words(report, "sender")


def test_a_listed_second_sender_is_also_tried_as_the_first():
    clean, bad = (CLEAN | {"extra": {"senders": one}} for one in ([HONEST], [HONEST, LISTED]))
    report = run(
        differs(senders=lambda self, deposit: deposit.get("senders", [])[1:]), [clean], [bad]
    )
    assert unmet(report) == {"sender": "failed"}
    assert "Clean line 1 with sender 2 of bad line 1" in words(report, "sender")


@pytest.mark.parametrize("amount", ["250", "9"], ids=["a pair", "no pair"])
def test_the_innocent_first_of_two_senders_is_not_taken_for_listed(amount):
    clean = CLEAN | {"extra": {"senders": [HONEST]}}
    bad = CLEAN | {"from_address": OTHER, "amount": amount, "extra": {"senders": [OTHER, LISTED]}}
    assert run(Sound(), [clean], [bad]).passed


def test_an_address_in_which_case_matters_is_not_respelled():
    service = differs(is_bad=lambda self, deposit: deposit.get("from_address") == "1BadCoin")
    assert run(service, [sent_by("1goodcoin")], [sent_by("1BadCoin")]).passed


TRON_HEX, LISTED_HEX = "41" + "c1ea" * 10, "41" + "bad0" * 10
TRON_BASE58, LISTED_BASE58 = "T" + "Honest9" * 4 + "aaaaa", "T" + "Listed9" * 4 + "aaaaa"
TON = "QD" + "bad-" * 11 + "x"


def lists(*addresses):
    """A service that compares addresses as plain text, in any field."""
    return differs(is_bad=lambda self, deposit: any(one in str(deposit) for one in addresses))


def sent_by(address, **more):
    return CLEAN | {"from_address": address} | more


@pytest.mark.parametrize("amount", ["250", "9"], ids=["a pair", "no pair"])
@pytest.mark.parametrize(
    ("ours", "listed", "form"),
    [
        (TRON_HEX, LISTED_BASE58, "42 hex digits"),
        (TRON_BASE58, LISTED_HEX, "Base58"),
        (HONEST, LISTED_HEX, "0x and 40 hex digits"),
        ("0x" + "C1ea" * 10, LISTED.lower(), "mixed case"),
        ("0:" + "c1ea" * 16, f"E{TON}", "0: and 64 hex digits"),
        (f"U{TON}".replace("bad", "fun"), f"E{TON}", "UQ"),
        ("bc1q" + "ace0" * 9, "1BadCoin", "bc1"),
        ("bitcoincash:q" + "ace0" * 10, "1BadCoin", "bitcoincash:"),
    ],
)
def test_a_listed_sender_in_another_form_is_no_evidence(ours, listed, form, amount):
    report = run(lists(listed), [sent_by(ours)], [sent_by(listed, amount=amount)])
    assert unmet(report) == UNPROVED
    assert form in words(report, "sender")


def test_each_form_that_the_ledger_sends_needs_a_listed_sender():
    clean = [sent_by(TRON_HEX), sent_by(TRON_BASE58)]
    listed = (LISTED_HEX, LISTED_BASE58.lower())
    service = differs(is_bad=lambda self, deposit: deposit["from_address"].lower() in listed)
    assert unmet(run(service, clean, [sent_by(LISTED_BASE58)])) == UNPROVED
    assert run(service, clean, [sent_by(LISTED_BASE58), sent_by(LISTED_HEX)]).passed


def test_a_sender_in_extra_alone_must_have_one_form_in_both_files():
    clean, bad = ({"extra": {"sender": one}} for one in (TRON_HEX, LISTED_BASE58))
    assert unmet(run(lists(LISTED_BASE58), [clean], [bad])) == UNPROVED


def test_a_sender_that_only_the_bad_file_sends_is_no_evidence():
    nameless = {name: value for name, value in CLEAN.items() if name != "from_address"}
    service = differs(lacks_sender=lambda self, deposit: False)
    assert unmet(run(service, [nameless], [BAD])) == UNPROVED


@pytest.mark.parametrize("ours", [HONEST, "0x" + "C1EA" * 10], ids=["lower", "upper"])
def test_a_listed_sender_that_gets_credit_in_the_ledgers_letter_case_fails(ours):
    assert run(Sound(), [sent_by(ours)]).passed

    report = run(lists(LISTED), [sent_by(ours)])
    assert unmet(report) == {"sender": "failed"}
    assert "in the clean file's letter case got CREDIT" in words(report, "sender")
