"""Constants and small helpers that many tests share."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from foreshock import Deposit
from foreshock.testing.server import closed_port

ROOT = Path(__file__).parents[2]
URL = "https://screening.example"
KEY = "sk_live_4f9a/Zq+81=="
DEPOSIT = Deposit(
    "dep_8f2c", network="ethereum", asset="USDC", amount="7351.25", from_address="0xfeedc0de"
)
FORESHOCK = str(Path(sys.executable).with_name("foreshock"))

# A port for a server that a test starts. No other test can be given it meanwhile.
reserved_port = closed_port


def require(found, why):
    """Skip the test unless `found`. `why` says what is missing and how to get it. CI skips none."""
    if not found:
        (pytest.fail if os.environ.get("FORESHOCK_TEST_NO_SKIPS") else pytest.skip)(why)
    return found


def row(result):
    """A decision's or a scenario's row of the decision table, as plain text."""
    return f"{result.verdict} {result.cause} {result.next_step}"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def run_python(source, *args):
    """Run a program in a fresh interpreter, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(source), *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
