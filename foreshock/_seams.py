"""The private seams through which a subpackage changes how a call runs. None can cause a CREDIT."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A context variable, because the gate's client may be wrapped in the application's own class.
uses_circuit_breaker = ContextVar("uses_circuit_breaker", default=True)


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
