"""The clock for the client's deadlines, back-offs and durations. `now()` is in seconds.

It is not `time.monotonic`, because freezegun replaces that in an application's tests, and only on
some threads. A back-off that began on the frozen clock would last for decades on the real one.
"""

import functools
import time
from collections.abc import Callable

now: Callable[[], float] = (
    functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
    if hasattr(time, "clock_gettime")
    else time.monotonic  # Windows
)
