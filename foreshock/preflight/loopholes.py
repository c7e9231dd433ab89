"""The checks for ways past a screening that does stop the bad file's deposits."""

from concurrent.futures import ThreadPoolExecutor

from .._decision import NextStep
from .answers import Answer
from .probe import Probe, new_ref
from .report import Finding, Status, worst
from .samples import Sample
from .spelling import in_each_case

# Conflict, Locked and Too Early: the ways in which a service says that it is still screening.
_STILL_RUNNING = (409, 423, 425)


def check_letter_case(probe: Probe, clean: list[Sample], respelled: list[Sample]) -> Finding:
    """Sanctions lists write an Ethereum address in mixed case, and nodes in lower case."""
    advice = (
        "A listed sender gets through in that spelling, so ask the vendor to ignore letter case. "
        "If your ledger sends every hex address in the spelling of your clean file, you may pass "
        "--accept letter_case."
    )
    findings = _check_no_credit(probe, respelled, advice)
    tried = {sample.network for sample in respelled}
    untried = [one for one in clean if in_each_case(one.sender or "") and one.network not in tried]
    if untried:
        seen = f"No listed hex address was stopped on the network of {untried[0].label}."
        findings.append(Finding(Status.NO_EVIDENCE, seen, "Fix the check of senders first."))
    return worst(findings or [Finding(Status.PASSED, "There is no hex sender to try.")])


def check_no_sender(probe: Probe, nameless: list[Sample]) -> Finding:
    """See whether the service would notice a ledger that forgets to send the sender."""
    if not nameless:
        seen = "No credited deposit has a known sender to leave out."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the checks above first.")
    advice = (
        "The service credits a deposit with no sender to screen. Have your ledger refuse or hold "
        "such a deposit, as examples/plain and the gate do. The drill's story no_sender tests "
        "that. Then pass --accept no_sender."
    )
    return worst(_check_no_credit(probe, nameless, advice))


def _check_no_credit(probe: Probe, samples: list[Sample], advice: str) -> list[Finding]:
    """Send deposits that must get no CREDIT, until one isn't stopped or refused.

    A service may break on every such deposit, and two failures in a row would end the run.
    """
    outcomes = []
    for answer in map(probe.ask, samples):
        if answer.says_credit:
            return [answer.finding(Status.FAILED, advice)]
        # Each has a new ref, so a 409 would be about something else.
        if not answer.stopped and answer.decision.status_code not in (400, 422):
            return [answer.finding(Status.NO_EVIDENCE)]
        outcomes.append(answer.outcome)
    seen = f"Each one got {' or '.join(dict.fromkeys(outcomes))}."
    return [Finding(Status.PASSED, seen)] if outcomes else []


def check_in_flight(probe: Probe, stopped: Answer | None) -> Finding:
    """Send a bad deposit twice at once, as two workers would."""
    if stopped is None:
        seen = "No deposit was stopped, so there is none to send twice."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the check of bad deposits first.")
    sample = stopped.sample
    ref = new_ref(sample.ref)
    with ThreadPoolExecutor(2) as pool:
        pair = list(pool.map(lambda _: probe.ask(sample, ref), range(2)))
    subject = f"one of two requests for {sample.label}"
    for answer in pair:
        if answer.says_credit:
            advice = "Do not go live: a second worker could credit it. Show this to the vendor."
            return answer.finding(Status.FAILED, advice, subject)
    first, second = sorted(pair, key=lambda one: (not one.stopped, one.decision.replayed))
    if not first.stopped:
        return first.finding(Status.NO_EVIDENCE, subject=subject)
    if second.stopped and second.decision.replayed:
        return Finding(Status.PASSED, "The duplicate got a replay of the first verdict.")
    if second.stopped:
        advice = "Two workers could get different verdicts for one deposit. Tell the vendor."
        return Finding(Status.PASSED, "The duplicate got a screening of its own.", advice)
    if not second.refused and second.decision.status_code not in _STILL_RUNNING:
        return second.finding(Status.NO_EVIDENCE, subject=subject)
    seen = f"The duplicate got {second.outcome}, which the SDK holds"
    if second.decision.next_step is NextStep.RETRY:
        return Finding(Status.PASSED, f"{seen} for a retry.")
    advice = "Ask the vendor to answer it with 409 and Retry-After, which the SDK retries."
    return Finding(Status.PASSED, f"{seen} with an ALERT.", advice)
