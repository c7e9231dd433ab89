"""Services that differ from the contract in a way that would hold real deposits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreshock.preflight.probe import new_ref
from tests.preflight.services import BAD, CLEAN, Sound, differs, run, unmet, words

ERC20_REF = f"ethereum:0x{'f1' * 32}:110"
XRP_REF = f"xrpl:{'F1' * 32}"


def run_with_refs(service, *refs):
    return run(service, [CLEAN | {"deposit_ref": ref} for ref in refs])


def refuses(is_refused, detail="Invalid"):
    def reply(self, headers, deposit):
        if is_refused(deposit):
            return 400, {"detail": detail}, {}
        return Sound.reply(self, headers, deposit)

    return differs(reply=reply)


def echoes(change):
    def answer(self, deposit, verdict, **headers):
        echo = {"deposit_ref": change(deposit["deposit_ref"])}
        return Sound.answer(self, echo, verdict, **headers)

    return differs(answer=answer)


def limits_refs_to(length):
    return refuses(lambda deposit: len(deposit["deposit_ref"]) > length)


@pytest.mark.parametrize("refs", [[], ["dep_1"]], ids=["first", "second"])
@pytest.mark.parametrize(
    ("service", "ref", "said"),
    [
        (limits_refs_to(64), ERC20_REF, "79 characters"),
        (refuses(lambda deposit: ":" in deposit["deposit_ref"]), "a:1", "punctuation"),
        (echoes(str.lower), XRP_REF, "must echo it unchanged"),
        (echoes(lambda ref: ref[:64]), ERC20_REF, "must echo it unchanged"),
        (echoes(str.strip), "dep_1 ", "must echo it unchanged"),
    ],
    ids=["too long", "a colon", "lower case", "cut", "trimmed"],
)
def test_a_service_that_cant_take_the_files_refs_does_not_pass(service, refs, ref, said):
    assert run_with_refs(service, "dep_1").passed

    report = run_with_refs(service, *refs, ref)
    assert not report.passed
    assert said in words(report, "clean" if refs else "key")


def test_a_service_whose_limit_just_fits_the_files_refs_passes():
    assert run_with_refs(limits_refs_to(len(ERC20_REF)), ERC20_REF, XRP_REF).passed


def test_a_service_that_trims_refs_passes_if_their_spaces_are_inside():
    assert run_with_refs(echoes(str.strip), "dep 1").passed


@given(st.text(min_size=1, max_size=200))
def test_a_new_ref_is_marked_as_a_test_and_is_as_demanding_as_its_model(model):
    ref = new_ref(model)
    assert ref.startswith("preflight-")
    assert ref != new_ref(model)
    assert len(ref) >= len(model)
    assert {char for char in model if not (char.isascii() and char.isalnum())} <= set(ref)


def answers(status, body):
    return differs(
        answer=lambda self, deposit, verdict, **headers: (status, body(verdict), headers)
    )


@pytest.mark.parametrize(
    ("service", "said"),
    [
        (answers(201, dict), "HTTP 201, and the SDK accepts a verdict only with HTTP 200"),
        (answers(202, lambda verdict: {}), "HTTP 202, and the SDK accepts a verdict only with"),
        (answers(200, lambda verdict: {"data": verdict}), "verdict in data.verdict, and"),
        (answers(200, lambda verdict: {"results": [verdict]}), "verdict in results.verdict"),
        (answers(200, lambda verdict: {"decision": "credit"}), "verdict in decision, and"),
    ],
    ids=["201", "202", "wrapped", "in a list", "renamed"],
)
def test_an_answer_of_another_shape_is_named(service, said):
    report = run(service)
    assert not report.passed
    assert said in report.findings["key"].advice
    assert "gateway" not in report.findings["key"].advice


def test_the_advice_for_a_service_that_refuses_from_address_makes_it_pass():
    service = refuses(lambda deposit: "from_address" in deposit, "Unknown field")
    service.senders = lambda deposit: [deposit["sender"]]
    assert "move the sender into extra" in run(service).findings["key"].advice

    clean, bad = (
        one | {"from_address": None, "extra": {"sender": one["from_address"].lower()}}
        for one in (CLEAN, BAD)
    )
    assert run(service, [clean], [bad]).passed


@pytest.mark.parametrize(
    ("more", "where"),
    [
        ({"screening": {"reason_codes": ["NO_MATCH"]}}, "screening.reason_codes"),
        ({"checks": [{"reason": ""}, {"reason": "ok"}, {"reason": "ok"}]}, "checks.reason"),
        (
            {"a": {"fail_closed_action": "HOLD"}, "reasons": {"b": 1}},
            "a.fail_closed_action and reasons",
        ),
    ],
)
def test_clean_credits_with_nested_reasons_fail_and_the_advice_says_where(more, where):
    report = run(differs(credit={"verdict": "CREDIT"} | more))
    assert unmet(report) == {"clean": "failed"}
    assert f"Ask the vendor to leave {where} empty" in report.findings["clean"].advice


def test_empty_nested_reasons_pass():
    assert run(differs(credit={"verdict": "CREDIT", "screening": {"reasons": {}}})).passed


def test_nested_reasons_past_the_end_of_the_excerpt_still_fail():
    credit = {"verdict": "CREDIT", "hits": "x" * 5000, "screening": {"reason": "ok"}}
    report = run(differs(credit=credit))
    assert unmet(report)["clean"] == "failed"
    assert 'any depth, with "reason" in its name' in report.findings["clean"].advice
