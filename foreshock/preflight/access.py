"""The checks of the key."""

import secrets
import string
from collections.abc import Callable

from .._client import Client
from .._decision import NextStep
from .answers import RUN_AGAIN
from .probe import Probe
from .report import Finding, Status
from .samples import Sample

# Makes a client from a key and an auth_header. Whoever provides it closes the clients.
Connect = Callable[[str, str | None], Client]

_REFUSALS = (401, 403)


def find_header(
    probe: Probe, connect: Connect, key: str, header: str | None, sample: Sample
) -> tuple[Finding, str | None]:
    """Check the key. If only the other header works, the probe goes on with that one."""
    answer = probe.ask(sample)
    if answer.has_verdict:
        return Finding(Status.PASSED, f"It got a verdict in {_scheme(header)}."), header
    if answer.decision.status_code not in _REFUSALS:
        return answer.finding(Status.NO_EVIDENCE), header

    other = "X-API-Key" if header is None else None
    probe.client = connect(key, other)
    second = probe.ask(sample)
    if not second.has_verdict:
        subject = f"in {_scheme(other)} the key got {second.outcome}, and in {_scheme(header)} it"
        advice = (
            "Check FORESHOCK_API_KEY and its permissions. If the service takes the key in "
            "another header, set FORESHOCK_AUTH_HEADER to that header's name."
        )
        return answer.finding(Status.FAILED, advice, subject), header
    seen = f"It got {answer.outcome} in {_scheme(header)}, and a verdict in {_scheme(other)}."
    advice = (
        f'Set FORESHOCK_AUTH_HEADER={other}, and pass auth_header="{other}" to the client.'
        if other
        else "Unset FORESHOCK_AUTH_HEADER, and pass no auth_header to the client."
    )
    return Finding(Status.FAILED, seen, f"{advice} The other checks ran that way."), other


def check_wrong_key(probe: Probe, wrong_client: Client, sample: Sample) -> Finding:
    # This client can't redact the real key, so nothing from its response is quoted.
    answer = probe.ask(sample, other_client=wrong_client)
    decision = answer.decision
    status = decision.status_code
    if answer.has_verdict:
        advice = "Whatever answers here checks no key. Make sure that it is the real service."
        return Finding(Status.FAILED, "A made-up key got a verdict.", advice)
    seen = f"A made-up key got {answer.outcome}."
    if status == 401:
        return Finding(Status.PASSED, seen)
    if status and 300 <= status < 500 and decision.next_step is NextStep.ALERT:
        advice = (
            "A wrong key gets no 401 here, so its holds won't name the key as their cause. After "
            "you replace a key, ask again about any that have no due time."
        )
        return Finding(Status.PASSED, seen, advice)
    advice = f"{RUN_AGAIN} If this recurs, ask the vendor why a wrong key gets no 401."
    return Finding(Status.NO_EVIDENCE, seen, advice)


def wrong_key(key: str) -> str:
    """Make up a key of the same form, so that a check of the form alone lets it in."""
    kept = min(len(key) // 3, 8)  # Enough for a prefix such as sk_test_.
    made_up = key[:kept] + "".join(map(_another, key[kept:]))
    return made_up if made_up != key else key + "0"


def _another(char: str) -> str:
    for kind in (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase):
        if char in kind:
            return secrets.choice(kind)
    return char


def _scheme(header: str | None) -> str:
    if header is None:
        return "Authorization: Bearer"
    # Print no other name: a user who has swapped two settings has put the API key here.
    return header if header.lower() == "x-api-key" else "the header of FORESHOCK_AUTH_HEADER"
