import contextlib
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from foreshock import Client, Deposit
from foreshock.testing import MATRIX
from tests.support import FORESHOCK, require

pytestmark = pytest.mark.slow

ADDRESSES = ["0x" + "aB" * 20, "0x" + "cd" * 20]


@contextlib.contextmanager
def running(*options, stop=signal.SIGTERM):
    def heed_ctrl_c():  # A test run in the background inherits it as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [FORESHOCK, "sandbox", *options]
    with subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes) as process:
        run = SimpleNamespace(banner="", pid=process.pid)
        try:
            while "Ctrl-C" not in run.banner and (line := process.stdout.readline()):
                run.banner += line
            run.url, run.key = re.findall(r"FORESHOCK_\w+=(.+)", run.banner)
            yield run
        finally:
            process.send_signal(stop)
        run.log, errors = process.communicate(timeout=30)
    assert (process.returncode, errors) == (0, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_announces_itself_logs_each_request_and_stops_cleanly(stop):
    with running(stop=stop) as run:
        with Client(run.url, run.key) as client:
            assert client.decide(Deposit("reject:\x1b[2J")).verdict == "REJECT"
        with Client(run.url, "another-key") as client:
            assert client.decide(Deposit("d")).status_code == 401
        with Client(re.search(r"refused +(.+)", run.banner)[1], run.key) as client:
            assert client.decide(Deposit("d")).cause == "CONNECTION"

    assert all(f"  {scenario.name} " in run.banner for scenario in MATRIX)
    assert run.log == "200  reject:\\x1b[2J  reject  REJECT\n401  Unauthorized\nStopped.\n"


def test_it_keeps_each_verdict_and_no_request():
    require(Path("/proc/self/status").exists(), "no /proc: run it on Linux")

    def decide(number, memo="x" * 60_000):
        return client.decide(Deposit(f"d{number}", memo=memo))

    def kilobytes():
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{run.pid}/status").read_text())[1])

    with running() as run, Client(run.url, run.key, timeout=60) as client:
        decide(0)
        before = kilobytes()
        assert {decide(number).verdict for number in range(1, 300)} == {"CREDIT"}

        assert kilobytes() - before < 9000  # The requests come to 18,000.
        assert (decide(0).replayed, decide(0, "another").status_code) == (True, 409)


def test_it_takes_a_deny_list_as_windows_saves_it_and_a_latency(tmp_path):
    file = tmp_path / "deny.txt"
    file.write_bytes("\ufeff{}\r\n\r\n \t{} \r\n".format(*ADDRESSES).encode())

    with running("--deny", file, "--latency", "0.1") as run, Client(run.url, run.key) as client:
        senders = [*ADDRESSES, "0x" + "ef" * 20]
        decisions = [client.decide(Deposit(f"d{a[-1]}", from_address=a)) for a in senders]

    assert [decision.verdict for decision in decisions] == ["REJECT", "REJECT", "CREDIT"]
    assert min(decision.elapsed for decision in decisions) >= 0.1


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"0xab\n0xcd,Mixer\n", "--deny must have one address a line, but line 2 is '0xcd,Mixer'"),
        ("0xab".encode("utf-16"), "--deny must be a text file in UTF-8"),
        (b"# None yet\n\n", "--deny lists no address"),
    ],
)
def test_a_deny_list_that_would_miss_addresses_is_refused(foreshock, tmp_path, content, says):
    (tmp_path / "deny.txt").write_bytes(content)
    done = foreshock("sandbox", "--deny", tmp_path / "deny.txt")
    assert (done.returncode, says in done.stderr) == (2, True)


def test_a_port_in_use_is_reported(foreshock, sandbox):
    done = foreshock("sandbox", "--port", sandbox.url.rpartition(":")[2])
    assert done.returncode == 1
    assert "Address already in use" in done.stderr
