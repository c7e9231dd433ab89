"""What a preflight found."""

from enum import StrEnum

import attrs


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NO_EVIDENCE = "no evidence"
    ACCEPTED = "accepted"
    NOTE = "note"


@attrs.frozen
class Finding:
    """What one check saw, and what to do about it."""

    status: Status
    seen: str
    advice: str = ""


MUSTS = {
    "key": "The key is accepted.",
    "wrong_key": "A wrong key gets no verdict.",
    "clean": "Each clean deposit gets CREDIT.",
    "bad": "Each bad deposit gets a REJECT or a risk hold.",
    "sender": "The sender alone can stop a deposit.",
    "replay": "The same key and body give the same verdict, marked as replayed.",
    "next_round": "The next round is screened afresh.",
    "other_body": "The same key with another body gets no CREDIT.",
    "in_flight": "A bad deposit that is sent twice at once gets no CREDIT.",
    "letter_case": "A listed address gets no CREDIT in another letter case.",
    "no_sender": "A deposit with no sender gets no CREDIT.",
}
# The ways past the screening that the user's own ledger can close.
ACCEPTABLE = ("letter_case", "no_sender")
NOTES = {
    "fields": "Which fields are proved to be read?",
    "echo": "Does the response echo deposit_ref?",
    "request_id": "Does the response carry X-Request-ID?",
    "reasons": "Which field holds the reasons?",
    "latency": "Does the latency fit the timeout?",
}
FOR_THE_VENDOR = (
    "Is amount read in the main unit, such as ETH and not wei?",
    "How long is a verdict kept under its idempotency key?",
    "Does the service take a request of 64 KiB?",
    "Does the production key screen with the same rules and lists as this key?",
)


@attrs.frozen
class Report:
    findings: dict[str, Finding]
    proved_fields: list[str]
    rehearsal: bool

    @property
    def passed(self) -> bool:
        met = (Status.PASSED, Status.ACCEPTED)
        return not self.rehearsal and all(self.findings[name].status in met for name in MUSTS)

    @property
    def accepted(self) -> list[str]:
        return [name for name in MUSTS if self.findings[name].status is Status.ACCEPTED]


def worst(findings: list[Finding]) -> Finding:
    """Merge the findings of one check's parts. It passes only if every part did."""
    for status in (Status.FAILED, Status.NO_EVIDENCE, Status.PASSED):
        if chosen := [finding for finding in findings if finding.status is status]:
            seen = dict.fromkeys(finding.seen for finding in chosen)
            advice = dict.fromkeys(finding.advice for finding in chosen if finding.advice)
            return Finding(status, " ".join(seen), " ".join(advice))
    return Finding(Status.NO_EVIDENCE, "There was nothing to check.")


def listed(words: list[str], most: int = 6) -> str:
    """Join words as a sentence does: "a, b and c", or "a, b and 7 more"."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
