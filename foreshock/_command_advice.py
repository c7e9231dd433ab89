"""Rewords a decision's `detail` for a command, whose user sets variables and not arguments."""

import re

from ._decision import Cause

VARIABLES = {
    "base_url": "FORESHOCK_BASE_URL",
    "api_key": "FORESHOCK_API_KEY",
    "auth_header": "FORESHOCK_AUTH_HEADER",
    "ssl_context": "FORESHOCK_CA_FILE",
}

_ARGUMENT = re.compile(rf"\b({'|'.join(VARIABLES)})\b")
# A network that allows only its proxy can fail a direct call in any of these ways.
_UNREACHABLE = (Cause.DNS, Cause.CONNECTION, Cause.TIMEOUT)


def for_commands(detail: str, cause: str | None) -> str:
    advice = _ARGUMENT.sub(lambda argument: VARIABLES[argument[0]], detail)
    if cause in _UNREACHABLE:
        return f"{advice} If this host needs a proxy, check FORESHOCK_PROXY."
    return advice
