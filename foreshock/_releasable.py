"""Whether the screening finished. People may release a hold only if it did.

Releasing a deposit that was never fully screened would be a way around the screening.
"""

from collections.abc import Mapping
from typing import Any

from ._reasons import FAIL_CLOSED_ACTION, any_spelling_of, find_reasons, mentions
from ._verdict import TRANSIENT_CODES

_UNFINISHED = any_spelling_of(*TRANSIENT_CODES, "STALE")


def is_releasable(answer: Mapping[str, Any]) -> bool:
    """Judge a Ruling's answer, which is empty unless it is a parsed 200 about this deposit."""
    if answer.get("verdict") not in ("HOLD", "CREDIT"):
        return False
    reasons = find_reasons(answer)
    return FAIL_CLOSED_ACTION not in dict(reasons) and not mentions(reasons, _UNFINISHED)
