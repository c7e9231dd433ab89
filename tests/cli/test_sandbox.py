import re
import signal
import subprocess

import pytest

from foreshock import Client, Deposit
from foreshock.testing import MATRIX
from tests.support import FORESHOCK


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_announces_itself_logs_each_request_and_stops_cleanly(stop):
    def heed_ctrl_c():  # A test run in the background inherits it as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([FORESHOCK, "sandbox"], preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            banner = ""
            while "Ctrl-C" not in banner and (line := process.stdout.readline()):
                banner += line
            url, key = re.findall(r"FORESHOCK_\w+=(.+)", banner)
            with Client(url, key) as client:
                assert client.decide(Deposit("reject:\x1b[2J")).verdict == "REJECT"
            with Client(re.search(r"refused +(.+)", banner)[1], key) as client:
                assert client.decide(Deposit("d")).cause == "CONNECTION"
        finally:
            process.send_signal(stop)
        log, errors = process.communicate(timeout=30)

    assert all(f"  {scenario.name} " in banner for scenario in MATRIX)
    assert log == "200  reject:\\x1b[2J  reject  REJECT\nStopped.\n"
    assert (process.returncode, errors) == (0, "")


def test_a_port_in_use_is_reported(foreshock, sandbox):
    done = foreshock("sandbox", "--port", sandbox.url.rpartition(":")[2])
    assert done.returncode == 1
    assert "Address already in use" in done.stderr
