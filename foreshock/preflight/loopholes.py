"""The checks for ways past a screening that does stop the bad file's deposits."""

from concurrent.futures import ThreadPoolExecutor

from .._decision import NextStep
from .answers import Answer
from .probe import Probe, new_ref
from .proofs import Respelling
from .report import Finding, Status, listed, worst
from .samples import Sample
from .spelling import in_each_case

# Conflict, Locked and Too Early: the ways in which a service says that it is still screening.
_STILL_RUNNING = (409, 423, 425)
_IGNORE_CASE = "Ask the vendor to ignore letter case."


def check_own_spelling(probe: Probe, respelled: list[Respelling]) -> Finding | None:
    """Return what is wrong, unless each listed address is stopped as the ledger would write it."""
    advice = (
        "Your clean file writes addresses in that way, so this can't be accepted. Do not go live "
        "until the bad file has that address as your ledger would write it, and it is stopped."
    )
    for answer in (probe.ask(one.sample) for one in respelled if one.is_own):
        if answer.says_credit:
            return answer.finding(Status.FAILED, f"{advice} {_IGNORE_CASE}")
        if not answer.stopped:  # A refusal may be for a checksum that the preflight made up.
            return answer.finding(Status.NO_EVIDENCE, advice if answer.refused else "")
    return None


def check_letter_case(probe: Probe, clean: list[Sample], respelled: list[Respelling]) -> Finding:
    """Try the spellings that the clean file doesn't use.

    Sanctions lists write an Ethereum address in mixed case, and nodes in lower case.
    """
    others = [one for one in respelled if not one.is_own]
    answers = _ask_each(probe, [one.sample for one in others])
    credited = [answer.sample for answer in answers if answer.says_credit]
    cases = dict.fromkeys(f"in {one.case} case" for one in others if one.sample in credited)
    advice = (
        f"The service credited a listed address {listed(list(cases))}. {_IGNORE_CASE} Pass "
        "--accept letter_case only if your ledger never sends an address in that way. Read its "
        "real requests to be sure, as the preflight sees only your files."
    )
    tried = {one.sample.network for one in respelled}
    untried = [one for one in clean if in_each_case(one.sender or "") and one.network not in tried]
    findings = [_check_no_credit(answers, advice)] if answers else []
    if untried:
        seen = f"No stopped address on the network of {untried[0].label} has another spelling."
        findings.append(Finding(Status.NO_EVIDENCE, seen, "Fix the check of senders first."))
    return worst(findings or [Finding(Status.PASSED, "There is no other spelling to try.")])


def check_no_sender(probe: Probe, nameless: list[Sample], earlier: list[Answer]) -> Finding:
    """See whether the service would notice a ledger that forgets to send the sender.

    `earlier` are the CREDITs that the run has already seen for deposits with no sender.
    """
    answers = earlier + _ask_each(probe, nameless)
    if not answers:
        seen = "No credited deposit has a known sender to leave out."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the checks above first.")
    remedy = (
        "Have your ledger refuse or hold a deposit with no sender, as examples/plain and the gate "
        "do. Test that, and then pass --accept no_sender."
    )
    finding = _check_no_credit(answers, f"The service had no sender to screen. {remedy}")
    if finding.status is Status.NO_EVIDENCE:
        advice = f"{finding.advice} If the answer stays the same, don't rely on it. {remedy}"
        return Finding(finding.status, finding.seen, advice)
    return finding


def _ask_each(probe: Probe, samples: list[Sample]) -> list[Answer]:
    """A service may break on every such deposit, which must not pass for an outage."""
    answers = []
    for sample in samples:
        answers.append(probe.ask(sample))
        if not probe.is_still_up():
            break
    return answers


def _is_turned_away(answer: Answer) -> bool:
    # Each has a new ref, so a 409 would be about something else.
    return answer.stopped or answer.decision.status_code in (400, 422)


def _check_no_credit(answers: list[Answer], advice: str) -> Finding:
    credited = [answer for answer in answers if answer.says_credit]
    unclear = [one for one in answers if not one.says_credit and not _is_turned_away(one)]
    if credited:
        subject = listed([answer.sample.label for answer in credited], most=4)
        finding = credited[0].finding(Status.FAILED, advice, subject)
    elif unclear:
        finding = unclear[0].finding(Status.NO_EVIDENCE)
    else:
        outcomes = dict.fromkeys(answer.outcome for answer in answers)
        return Finding(Status.PASSED, f"Each one got {' or '.join(outcomes)}.")
    if not unclear:
        return finding
    # Whoever accepts the check must know which ways may still be open.
    unknown = listed([answer.sample.label for answer in unclear])
    seen = f"{finding.seen} Not shown: {unknown}, which got no clear answer."
    return Finding(finding.status, seen, finding.advice)


def check_in_flight(probe: Probe, stopped: Answer | None) -> Finding:
    """Send a bad deposit twice at once, as two workers would."""
    if stopped is None:
        seen = "No deposit was stopped, so there is none to send twice."
        return Finding(Status.NO_EVIDENCE, seen, "Fix the check of bad deposits first.")
    sample = stopped.sample
    waited = probe.waited
    pair = _ask_twice_at_once(probe, sample)
    if probe.waited > waited and not any(answer.says_credit for answer in pair):
        pair = _ask_twice_at_once(probe, sample)  # A wait for the rate limit kept the two apart.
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


def _ask_twice_at_once(probe: Probe, sample: Sample) -> list[Answer]:
    ref = new_ref(sample.ref)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: probe.ask(sample, ref), range(2)))
