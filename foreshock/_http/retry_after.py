"""The Retry-After header."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

# One bad header must not park a customer's money for a year.
LONGEST_WAIT = 3600.0


def read_retry_after(value: str | None) -> float | None:
    """Return the seconds to wait, an hour at most, or None where the header is of no use."""
    if value is None:
        return None
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), LONGEST_WAIT)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    seconds = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    # A date in the past is more likely a wrong clock than a request to retry at once.
    return min(seconds, LONGEST_WAIT) if seconds > 0 else None
