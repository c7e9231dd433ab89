"""The two private ways in which a subpackage can change how a call runs.

Neither can cause a CREDIT: they change only whether a request is sent, and how long it may take.
They are context variables, because the client may be wrapped in the application's own class.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import attrs

from ._http.messages import Failure
from ._throttle import Throttle


@attrs.frozen(kw_only=True)
class Conditions:
    """What a call runs under. `failure` ends it before anything is sent."""

    timeout: float
    throttle: Throttle
    failure: Failure | None = None


uses_circuit_breaker = ContextVar("uses_circuit_breaker", default=True)
drill_conditions = ContextVar[Conditions | None]("drill_conditions", default=None)


@contextmanager
def outside_the_circuit_breaker() -> Iterator[None]:
    """Have the block's calls neither open the circuit breaker nor wait for it to close.

    This is for the gate's sweep, which paces itself: a few holds that always hang must not stop
    new deposits. The calls still obey a rate limit, and a 429 still starts one.
    """
    token = uses_circuit_breaker.set(False)
    try:
        yield
    finally:
        uses_circuit_breaker.reset(token)


@contextmanager
def under(conditions: Conditions) -> Iterator[None]:
    """Run the block's calls under these conditions instead of their client's own.

    This is for the drill, whose scenarios must end in the same way on a machine of any speed.
    """
    token = drill_conditions.set(conditions)
    try:
        yield
    finally:
        drill_conditions.reset(token)
