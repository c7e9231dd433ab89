"""What one decision shows about the service, and the words for it.

All text from the service is taken from the record's excerpt, where the key is redacted.
"""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import attrs

from .. import _strict_json
from .._command_advice import for_commands
from .._decision import Cause, Decision, NextStep, Verdict
from .._reasons import FAIL_CLOSED_ACTION, find_reasons
from .._verdict import TRANSIENT_CODES
from .report import Finding, Status, listed
from .samples import Sample

REASON_FIELDS = ("reason_codes", "reason_code")
RUN_AGAIN = "Run the preflight again when the service is healthy."

_QUOTED_CHARACTERS = 200
_VERDICT_WORDS = ("CREDIT", "HOLD", "REJECT")
_DEGRADATION = re.compile(rf"\b({'|'.join(TRANSIENT_CODES)})\b", re.IGNORECASE)
_ADVICE: dict[object, str] = {
    404: "Check FORESHOCK_BASE_URL. The client adds /v1/decide/deposit to it.",
    Cause.BAD_STATUS: "Check FORESHOCK_BASE_URL, and any gateway on the way.",
    Cause.MALFORMED: "Check any gateway on the way, and show the response to the vendor.",
    Cause.UNRECOGNIZED: "The SDK holds every such answer. Ask the vendor what it means.",
    Cause.RATE_LIMITED: "Wait, and run it again with fewer deposits or a higher rate limit.",
}


@attrs.frozen(slots=False)
class Answer:
    """A sample, and the decision that it got."""

    sample: Sample
    decision: Decision

    @functools.cached_property
    def excerpt(self) -> str:
        return self.decision.to_dict()["response_excerpt"] or ""

    @functools.cached_property
    def body(self) -> dict[str, Any]:
        """The response's fields. There are none if it is too long for the excerpt."""
        return _strict_json.object_or_empty(self.excerpt.encode())

    @property
    def has_verdict(self) -> bool:
        return self.decision.cause in (None, Cause.UNRECOGNIZED)

    @property
    def credited(self) -> bool:
        return self.decision.next_step is NextStep.NONE

    @property
    def says_credit(self) -> bool:
        """Whether the service wanted to credit it, even if the SDK held it for a caveat."""
        said = str(self.body.get("verdict")).upper()
        return self.credited or (self.has_verdict and said == "CREDIT")

    @property
    def stopped(self) -> bool:
        """Whether the service stopped it for its risk, and not because of a fault."""
        if self.decision.cause is not None or self._degraded:
            return False
        if self.decision.next_step is NextStep.REVIEW:
            return not self.decision.coverage_degraded and not self._unreadable_hold
        return self.decision.verdict is Verdict.REJECT

    @property
    def refused(self) -> bool:
        """Whether the service turned down this very request."""
        return self.decision.status_code in (400, 409, 422)

    @property
    def reason_fields(self) -> list[str]:
        """The fields, at any depth, that hold a reason or a sign of failure."""
        return list(dict.fromkeys([*_reason_paths(self.body), *self.degraded_fields]))

    @property
    def degraded_fields(self) -> list[str]:
        """The fields, whatever their names, that hold the code of an incomplete screening."""
        return [path for path, value in _values(self.body) if _DEGRADATION.search(str(value))]

    @property
    def _degraded(self) -> bool:
        codes = self.decision.reason_codes
        return bool(self.degraded_fields) or any(map(_DEGRADATION.search, codes))

    @property
    def _unreadable_hold(self) -> bool:
        if FAIL_CLOSED_ACTION in find_reasons(self.body).fields:
            return True
        return not self.decision.reason_codes and bool(self.reason_fields or not self.body)

    @property
    def outcome(self) -> str:
        """What the deposit got, to follow the word "got"."""
        decision = self.decision
        if decision.status_code is None:
            return f"no answer ({decision.cause})"
        if decision.cause is Cause.MALFORMED:
            return "a 200 that is no verdict on it"
        if not self.has_verdict:
            return f"HTTP {decision.status_code}"
        if decision.cause is Cause.UNRECOGNIZED:
            said = "a CREDIT" if self.says_credit else "an answer"
            return f"{said} that the SDK holds as UNRECOGNIZED, caused by {self._unrecognized}"
        if self.credited:
            return "CREDIT"
        if self.stopped:
            return "REJECT" if decision.verdict is Verdict.REJECT else "a risk hold"
        if self._degraded or decision.coverage_degraded:
            return f"a {decision.verdict} from a degraded screening"
        return "a HOLD with reasons that the SDK can't read"

    @property
    def _caveats(self) -> str:
        """The fields that make the SDK hold this CREDIT."""
        return listed([_shorten(path) for path in dict.fromkeys(_reason_paths(self.body))])

    @property
    def _unrecognized(self) -> str:
        if not self.body:
            return "a field of a response that is too long to show"
        if self.body.get("verdict") != "CREDIT":
            return f"the verdict {_shorten(json.dumps(self.body.get('verdict')))}"
        return f"the field {self._caveats}"

    def finding(self, status: Status, advice: str = "", subject: str = "") -> Finding:
        """Report an unwanted answer. The advice defaults to that for the answer's cause."""
        subject = subject or self.sample.label
        seen = f"{subject[0].upper()}{subject[1:]} got {self.outcome}."
        if self.excerpt.strip() and not self.credited:
            seen += f" The response: {_shorten(self.excerpt)}"
        return Finding(status, seen, advice or self.advice)

    @property
    def advice(self) -> str:
        decision = self.decision
        if decision.status_code is None and decision.cause is not Cause.BACKING_OFF:
            detail = RUN_AGAIN if decision.cause is Cause.TIMEOUT else decision.detail
            return for_commands(detail, decision.cause)
        if decision.next_step is NextStep.REVIEW and decision.cause is None:
            return "Use a deposit that the service rejects, or ask the vendor about this hold."
        if decision.status_code in (401, 403):
            return "The key worked for another deposit. Ask the vendor what it may screen."
        general = _ADVICE.get(decision.status_code) or _ADVICE.get(decision.cause, RUN_AGAIN)
        return self._advice_on_a_difference or general

    @property
    def _advice_on_a_difference(self) -> str | None:
        """Name how the service differs from the contract, if the response shows it."""
        decision = self.decision
        if decision.status_code in (400, 422):
            return (
                "Compare the deposit's fields with the service's own documentation. If it refuses "
                "from_address, move the sender into extra under the service's name for it, and "
                "leave from_address out. Check its rules for deposit_ref too: this one had "
                f"{len(decision.deposit_ref)} characters, with the punctuation and letter case of "
                "the ref in your file."
            )
        if decision.status_code in range(201, 300):
            return (
                f"The service answers with HTTP {decision.status_code}, and the SDK accepts a "
                "verdict only with HTTP 200. No setting changes that, so ask the vendor for a 200."
            )
        if decision.cause is Cause.MALFORMED:
            return self._advice_on_shape
        if decision.cause is Cause.UNRECOGNIZED and not self.body:
            return (
                "Read a whole response. The SDK holds an unknown verdict, and any CREDIT that has "
                'fail_closed_action or a field, at any depth, with "reason" in its name.'
            )
        if decision.cause is Cause.UNRECOGNIZED and self.body.get("verdict") == "CREDIT":
            return (
                "The SDK holds every CREDIT that gives a reason at any depth, and no setting "
                f"changes that. Ask the vendor to leave {self._caveats} empty in a clean CREDIT. "
                "Until then, don't deploy this version."
            )
        return None

    @property
    def _advice_on_shape(self) -> str | None:
        """Say why a 200 with a JSON object is no verdict."""
        for path, value in _values(self.body):
            if "verdict" not in self.body and str(value).upper() in _VERDICT_WORDS:
                return (
                    f"The service gives its verdict in {_shorten(path)}, and the SDK reads only a "
                    "top-level field named verdict. Ask the vendor for that form."
                )
        sent = self.decision.deposit_ref
        echo = self.body.get("deposit_ref")
        if echo not in (None, sent):
            return (
                f"The ref was {_shorten(sent)!r}, and came back as {_shorten(str(echo))!r}. "
                "The service must echo it unchanged, so show this to the vendor."
            )
        return None


def _reason_paths(value: object, path: str = "") -> Iterator[str]:
    """Yield the dotted path of each field that the client takes for a reason."""
    if isinstance(value, list):
        for item in value:
            yield from _reason_paths(item, path)
    elif isinstance(value, dict):
        for name, item in value.items():
            if not find_reasons({name: item}).fields:
                continue
            if find_reasons({name: True}).fields:  # The field itself is a reason, whatever it has.
                yield path + name
            else:
                yield from _reason_paths(item, f"{path}{name}.")


def _values(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value of a JSON document that isn't empty, with its dotted path."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _values(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif value not in (None, ""):
        yield path, value


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "..."
