"""A forked child has none of its parent's threads, so it must inherit nothing that they hold."""

import os
import threading

# Windows has no fork.
register_at_fork = getattr(os, "register_at_fork", lambda **hooks: None)


def fork_safe_lock() -> threading.Lock:
    """Return a lock that a fork waits for. It is never freed, so make it at module level."""
    lock = threading.Lock()
    register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
