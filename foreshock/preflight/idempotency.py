"""The checks of what the service stores under an idempotency key."""

from .._decision import NextStep
from .answers import RUN_AGAIN, Answer
from .probe import Probe
from .report import Finding, Status, worst
from .samples import Sample


def check_replay(probe: Probe, firsts: list[Answer]) -> Finding:
    return worst([_check_one_replay(probe, first) for first in firsts])


def _check_one_replay(probe: Probe, first: Answer) -> Finding:
    again = probe.ask(first.sample, first.decision.deposit_ref)
    subject = f"a repeat of {first.sample.label}"
    if again.decision.next_step is NextStep.RETRY:
        return again.finding(Status.NO_EVIDENCE, subject=subject)
    if again.outcome != first.outcome:
        advice = "Do not go live: a retry could change a verdict. Show this to the vendor."
        return again.finding(Status.FAILED, advice, f"after {first.outcome}, {subject}")
    if not again.decision.replayed:
        return Finding(
            Status.FAILED,
            f"The repeat of {first.sample.label} had no Idempotency-Replayed: true.",
            "The service may screen each retry afresh. Ask the vendor whether it reads "
            "Idempotency-Key, and whether a gateway drops either header.",
        )
    return Finding(Status.PASSED, f"The repeat of {first.sample.label} was a replay.")


def check_next_round(probe: Probe, first: Answer, stopped: Sample | None) -> Finding:
    """Check that a new round is screened again.

    The keys of two rounds differ only at their end, so a service that shortens keys would replay.
    """
    ref = first.decision.deposit_ref
    advice = (
        "A degraded hold would never be resolved. Ask the vendor to store verdicts under the whole "
        "Idempotency-Key, and not under a part of it or under deposit_ref."
    )
    answer = probe.ask(first.sample, ref, round=1)
    if answer.decision.replayed and answer.decision.attempts > 1:
        seen = "Round 1 was sent twice, so its replay may be of its own first answer."
        return Finding(Status.NO_EVIDENCE, seen, RUN_AGAIN)
    if answer.decision.replayed:
        return Finding(Status.FAILED, "Round 1 got a replay, though its key is new.", advice)
    if answer.decision.next_step is NextStep.RETRY:
        return answer.finding(Status.NO_EVIDENCE, subject="round 1")
    if not answer.has_verdict:
        return answer.finding(Status.FAILED, advice, "round 1")

    # The service may replay without saying so. So send a bad deposit in the next round: only a
    # new screening can stop it.
    if stopped is not None:
        changed = probe.ask(stopped, ref, round=2)
        subject = f"round 2 of a clean deposit, sent with the fields of {stopped.label},"
        if changed.says_credit:
            return changed.finding(Status.FAILED, advice, subject)
        if changed.stopped:
            return Finding(Status.PASSED, "Rounds 1 and 2 each got a verdict of their own.")
        if not changed.refused:
            return changed.finding(Status.NO_EVIDENCE, subject=subject)
    if not any(earlier.decision.replayed for earlier in probe.answers):
        seen = "Round 1 is not marked as replayed, but nor was any replay."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the check of replays first.")
    return Finding(Status.PASSED, "Round 1 got a verdict that is not marked as replayed.")


def check_other_body(probe: Probe, first: Answer, bad: Sample) -> Finding:
    if not first.says_credit:
        seen = "No deposit got CREDIT, so there is none that another body could get."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the check of clean deposits first.")
    findings = []
    # A service may compare only some fields, or screen the new body as if the key were new.
    for sample in (bad, first.sample.with_another_amount()):
        answer = probe.ask(sample, first.decision.deposit_ref)
        subject = f"under the key of {first.sample.label}, {sample.label}"
        if answer.says_credit:
            advice = (
                "Do not go live: a deposit could get the verdict of other fields. Ask the "
                "vendor to answer 409 when a key comes back with another body."
            )
            findings.append(answer.finding(Status.FAILED, advice, subject))
        elif answer.refused or answer.stopped:
            findings.append(Finding(Status.PASSED, f"Another body got {answer.outcome}."))
        else:
            findings.append(answer.finding(Status.NO_EVIDENCE, subject=subject))
    return worst(findings)
