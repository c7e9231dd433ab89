"""What is worth knowing, but shows no way past the screening and so fails no preflight."""

import inspect
import statistics

from .._client import Client
from .answers import REASON_FIELDS, Answer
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
