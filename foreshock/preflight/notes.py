"""What is worth knowing, but can't make a preflight fail."""

import inspect
import statistics
from concurrent.futures import ThreadPoolExecutor

from .._client import Client
from .._decision import NextStep
from .answers import REASON_FIELDS, Answer
from .probe import Probe, new_ref
from .proofs import Proofs, proved_fields
from .report import Finding, Status, listed
from .samples import Names, Sample, field_names

TIMEOUT = inspect.signature(Client).parameters["timeout"].default


def note_fields(proofs: Proofs, samples: list[Sample]) -> Finding:
    proved = proved_fields(proofs)
    seen = [f"Proved: {_fields(proved)}." if proved else "No field is proved to be read."]
    seen += [
        f"Read, but shown only together: {_fields(one)}." for one in proofs if not one & proved
    ]
    unproved = frozenset(name for sample in samples for name in sample.fields) - proved
    if not unproved:
        return _note(" ".join(seen))
    if proved:
        seen.append(f"Not proved: {_fields(unproved)}.")
    advice = "To prove a field, add a bad deposit that differs from a clean one only in it."
    return _note(" ".join(seen), advice)


def note_letter_case(probe: Probe, proofs: Proofs) -> Finding:
    """Sanctions lists write an Ethereum address in mixed case, and nodes in lower case."""
    respelled = [other for names, bad in proofs.items() for other in bad.respellings(names)]
    answers = list(map(probe.ask, respelled))
    if credited := next((answer for answer in answers if answer.says_credit), None):
        advice = (
            "A listed sender gets through in that spelling. Before you go live, ask the vendor "
            "which spelling the service matches, and send every address in it."
        )
        return credited.finding(Status.NOTE, advice)
    if answers and all(answer.stopped or answer.refused for answer in answers):
        return _note("Yes, in lower case and in upper case.")
    return _note("Not seen: it takes a verdict on a listed hex address.")


def note_no_sender(probe: Probe, clean: list[Sample]) -> Finding:
    """See whether the service would notice a ledger that forgets to send the sender."""
    sample = next((one for one in clean if one.sender), None)
    if sample is None:
        return _note("Not seen: no clean deposit has a from_address to leave out.")
    answer = probe.ask(sample.without_sender())
    if answer.says_credit:
        advice = (
            "The service credits a deposit with no sender to screen, so your ledger must refuse "
            "one, as examples/plain does. The gate holds it as NO_SENDER, unless you pass "
            "require_sender=False."
        )
        return answer.finding(Status.NOTE, advice)
    if answer.stopped or answer.refused:
        return _note(f"No: it got {answer.outcome}.")
    return _note(f"Not seen: it got {answer.outcome}.")


def note_echo(verdicts: list[Answer]) -> Finding:
    readable = [answer for answer in verdicts if answer.body]
    if not readable:
        return _note("The responses are too long to tell.")
    # The client refuses a response that echoes another ref, so each echo here is right.
    echoes = sum(answer.body.get("deposit_ref") is not None for answer in readable)
    if echoes == len(verdicts):
        return _note("Yes, in every verdict.")
    if echoes == len(readable):
        return _note(f"Yes, in {echoes} of {len(verdicts)}. The others are too long to tell.")
    return _note(
        _share(echoes, len(readable)),
        "Each call without an echo takes a new connection, and a gateway could cross two "
        "answers unseen. Ask the vendor to echo it.",
    )


def note_in_flight(probe: Probe, sample: Sample) -> Finding:
    ref = new_ref(sample.ref)
    with ThreadPoolExecutor(2) as pool:
        pair = list(pool.map(lambda _: probe.ask(sample, ref), range(2)))
    first, second = sorted(pair, key=lambda one: (not one.has_verdict, one.decision.replayed))
    if not first.has_verdict:
        return _note(f"Unknown: both requests failed, and the first got {first.outcome}.")
    if second.has_verdict and second.decision.replayed:
        return _note("A replay of the first request's verdict.")
    if second.has_verdict:
        return _note(
            "A screening of its own.",
            "Two workers could get different verdicts for one deposit. Tell the vendor.",
        )
    if second.decision.next_step is NextStep.RETRY:
        return _note(f"It got {second.outcome}, which the SDK holds for a retry.")
    return _note(
        f"It got {second.outcome}, which the SDK holds with an ALERT.",
        "Ask the vendor to answer it with 409 and Retry-After, which the SDK retries.",
    )


def note_request_id(verdicts: list[Answer]) -> Finding:
    count = sum(answer.decision.request_id is not None for answer in verdicts)
    if count == len(verdicts):
        return _note("Yes, in every verdict.")
    advice = "Quote a record's idempotency_key and decided_at to the vendor instead."
    return _note(_share(count, len(verdicts)), advice)


def note_reasons(verdicts: list[Answer]) -> Finding:
    fields = list(dict.fromkeys(name for answer in verdicts for name in answer.reason_fields))
    if not fields:
        return _note(
            "No reason came.",
            "Ask the vendor whether a degraded HOLD has its code in reason_codes or reason_code.",
        )
    if unread := [name for name in fields if name not in REASON_FIELDS]:
        return _note(
            f"Reasons came in {listed(fields)}.",
            f"A degraded HOLD with its code only in {listed(unread)} waits for a person. It is "
            "screened again only if the code is in a top-level reason_codes or reason_code.",
        )
    return _note(f"Reasons came in {listed(fields)}, which the SDK reads.")


def note_latency(verdicts: list[Answer]) -> Finding:
    fresh = [answer for answer in verdicts if not answer.decision.replayed] or verdicts
    times = [answer.decision.elapsed for answer in fresh]
    seen = (
        f"The median verdict took {statistics.median(times) * 1000:,.0f} ms and the slowest "
        f"{max(times) * 1000:,.0f} ms. The default timeout is {TIMEOUT:g} s."
    )
    if max(times) > TIMEOUT / 2:
        return _note(seen, "Give the client a longer timeout, or expect holds under load.")
    return _note(seen)


def _fields(names: Names) -> str:
    return listed(field_names(names), most=20)


def _share(count: int, total: int) -> str:
    return f"Only in {count} of {total} verdicts." if count else "No."


def _note(seen: str, advice: str = "") -> Finding:
    return Finding(Status.NOTE, seen, advice)
