"""Whether the screening finished. People may release a hold only if it did.

Releasing a deposit that was never fully screened would be a way around the screening.
"""

from collections.abc import Mapping
from typing import Any

from ._reasons import FAIL_CLOSED_ACTION, Reasons, any_spelling_of
from ._verdict import TRANSIENT_CODES

_UNFINISHED = any_spelling_of(*TRANSIENT_CODES, "STALE")


def is_releasable(answer: Mapping[str, Any], reasons: Reasons) -> bool:
    """Judge a Ruling's answer, which is empty unless it is a parsed 200 about this deposit."""
    if answer.get("verdict") not in ("HOLD", "CREDIT"):
        return False
    return FAIL_CLOSED_ACTION not in reasons.fields and not reasons.mention(_UNFINISHED)
