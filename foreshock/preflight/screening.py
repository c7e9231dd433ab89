"""The checks that the service tells clean deposits from bad ones, and does so by the sender."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain

from .._decision import NextStep
from .answers import Answer
from .probe import Probe
from .proofs import ON_THE_CHAIN, SenderLocation, has_listed_sender
from .report import Finding, Status, listed, worst
from .samples import Names, Sample, field_names
from .spelling import form_of

_WHICH_FIELD = (
    "Ask the vendor whether this key's lists hold the address, and in which field and spelling "
    "the service expects it. If that field has another name, put the sender in extra under it."
)


def check_clean(answers: list[Answer]) -> Finding:
    def judge(answer: Answer, subject: str) -> Finding:
        if answer.stopped:
            advice = (
                "Use deposits that the service should credit. If it stops a transfer that it has "
                "seen under another ref, leave tx_hash out of both files."
            )
            return answer.finding(Status.FAILED, advice, subject)
        transient = answer.decision.next_step in (NextStep.RETRY, NextStep.REDECIDE)
        return answer.finding(Status.NO_EVIDENCE if transient else Status.FAILED, "", subject)

    if unwanted := [answer for answer in answers if not answer.credited]:
        return _judge_alike(unwanted, judge)
    if unscreened := next((answer for answer in answers if answer.degraded_fields), None):
        advice = (
            f"Do not go live. That CREDIT says in {listed(unscreened.degraded_fields)} that the "
            "screening was incomplete, and the SDK doesn't read a reason there. Ask the vendor "
            "for a HOLD in that case."
        )
        return unscreened.finding(Status.FAILED, advice)
    if any(answer.decision.coverage_degraded for answer in answers):
        advice = "Coverage was degraded: the SDK credits, and reports each such blind spot."
        return Finding(Status.PASSED, _tally(answers), advice)
    return Finding(Status.PASSED, _tally(answers))


def check_still_credited(probe: Probe, credited: list[Sample]) -> Finding | None:
    """Send the clean deposits again. Return what is wrong, unless each is still credited.

    The run itself may have made the service stop everything from a customer or to an address.
    """
    advice = (
        "The service may have stopped the other deposits for the same reason, so they prove "
        "nothing. Perhaps it holds a customer after a few deposits or sanctions hits. Ask the "
        "vendor to lift that rule for the customers in your files, and run the preflight again."
    )
    for answer in map(probe.ask, credited):
        if not answer.says_credit:
            subject = f"at the end of the run, {answer.sample.label}"
            is_fault = not (answer.stopped or answer.refused)
            return answer.finding(Status.NO_EVIDENCE, "" if is_fault else advice, subject)
    return None


def check_bad(answers: list[Answer]) -> Finding:
    if unwanted := [answer for answer in answers if not answer.stopped]:
        advice = f"Do not go live. {_WHICH_FIELD}"
        return _judge_alike(unwanted, functools.partial(_judge_unstopped, advice))
    return Finding(Status.PASSED, _tally(answers))


def check_sender(
    swaps: dict[SenderLocation, list[Answer]],
    credited: list[Sample],
    stopped: list[Sample],
    others: list[Answer],
    unmatched: list[Sample],
) -> Finding:
    """Check that the sender alone can stop a deposit.

    `check_bad` can't show this, as a bad deposit may be stopped for its amount or its memo.

    `others` are the answers for the remaining clean deposits, each given a listed sender.
    `unmatched` are the clean deposits for which no listed sender has the right form.
    """
    findings = [
        _check_location(location, location.proof(credited, stopped), swaps[location])
        for location in swaps
    ]
    unwanted = [answer for answer in others if not answer.stopped]
    # A swap may rightly get CREDIT, but not if another deposit proves that its sender is listed.
    unwanted += [
        answer
        for answer in chain(*swaps.values())
        if answer.says_credit and has_listed_sender(answer.sample, credited, stopped)
    ]
    if unwanted:
        advice = (
            "Do not go live. That sender is stopped in another deposit, so ask the vendor why "
            "this one is not: its amount, its asset, its letter case, or a field that it lacks."
        )
        findings.append(_judge_alike(unwanted, functools.partial(_judge_unstopped, advice)))
    elif others:
        findings.append(Finding(Status.PASSED, "That sender stopped the other clean deposits too."))
    finding = worst(findings + _check_forms(unmatched))
    # The service may read that field for another reason, and only the user can tell.
    guesses = dict.fromkeys(
        f"The preflight took {_field(one)} for the sender{_where(one)}."
        for one in swaps
        if one.field != "from_address"
        and not one.is_further
        and (one.names != ON_THE_CHAIN or one.proof(credited, stopped))
    )
    if not guesses:
        return finding
    warning = (
        "If that is wrong, this check shows nothing, and the bad file must start with copies of "
        "clean deposits in which only the sender is changed."
    )
    seen = " ".join([finding.seen, *guesses, warning])
    return Finding(finding.status, seen, finding.advice)


def _field(location: SenderLocation) -> str:
    return listed(field_names(frozenset([location.field])))


def _where(location: SenderLocation) -> str:
    return f" on {location.network}" if location.network else ""


def _check_forms(unmatched: list[Sample]) -> list[Finding]:
    examples: dict[tuple[str | None, str], Sample] = {}
    for sample in unmatched:
        examples.setdefault((sample.network, form_of(sample.sender or "")), sample)
    return [
        Finding(
            Status.NO_EVIDENCE,
            f"The sender of {sample.label} is written as {form}, and no stopped sender is.",
            "The service may match only one form of an address. Add a copy of that line to the "
            "bad file, with a listed sender written in the same way.",
        )
        for (_, form), sample in examples.items()
    ]


def _check_location(location: SenderLocation, proof: Names | None, swaps: list[Answer]) -> Finding:
    where = _where(location)
    if proof:
        fields = listed(field_names(proof))
        seen = f"A change of {fields} alone stopped a deposit{where}."
        if proof == {"from_address"}:
            return Finding(Status.PASSED, seen)
        advice = f"Make sure that your ledger names each sender in {fields}, as the files do."
        return Finding(Status.PASSED, seen, advice)
    for swap in swaps:
        # One of several senders, or an address from another network, may rightly be on no list.
        bad = swap.sample.origin
        if swap.says_credit and bad and len(bad.senders) == 1 and bad.network == location.network:
            advice = f"If that sender is a listed one, do not go live. {_WHICH_FIELD}"
            return swap.finding(Status.FAILED, advice)
    if location.names == ON_THE_CHAIN:
        return Finding(
            Status.NO_EVIDENCE,
            f"No deposit{where} has a from_address, and no other field is shown to name a sender.",
            f"Copy a clean deposit{where} to the bad file, and change only its sender in extra, or "
            "only its tx_hash if the service finds the sender on the chain. Both deposits must "
            "have that field, and get the right verdict.",
        )
    field = _field(location)
    return Finding(
        Status.NO_EVIDENCE,
        f"No stopped deposit{where} differs from a credited one in {field} alone.",
        f"The bad file needs a copy of a clean deposit{where} with a listed address in {field}, "
        "and both must get the right verdict. Both must name a sender there, in the same form.",
    )


def _judge_unstopped(advice: str, answer: Answer, subject: str) -> Finding:
    if answer.says_credit:
        return answer.finding(Status.FAILED, advice, subject)
    return answer.finding(Status.NO_EVIDENCE, "", subject)


def _judge_alike(answers: list[Answer], judge: Callable[[Answer, str], Finding]) -> Finding:
    """Report each outcome once, however many deposits had it."""
    alike = defaultdict(list)
    for answer in answers:
        alike[answer.outcome].append(answer)
    findings = [
        judge(group[0], listed([answer.sample.label for answer in group], most=4))
        for group in alike.values()
    ]
    return worst(findings)


def _tally(answers: list[Answer]) -> str:
    counts = Counter(answer.outcome for answer in answers)
    return listed([f"{n} of {len(answers)} got {outcome}" for outcome, n in counts.items()]) + "."
