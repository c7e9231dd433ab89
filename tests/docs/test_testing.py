import re
import shutil

import pytest

from foreshock import Cause, Client
from foreshock.testing.stories import STORIES
from tests.support import DEPOSIT, KEY, URL, require
from tests.support.docs import PAGES, blocks
from tests.testing.ledgers import run
from tests.testing.ledgers.wrong import WRONG

PAGE = "docs/testing.md"


@pytest.mark.mocked
def test_the_examples_run(run_python_blocks):
    run_python_blocks(PAGE, "", "", "-k", "not passes_the_drill or restart or degraded_credit")


@pytest.mark.slow
@pytest.mark.mocked
def test_the_plain_example_passes_the_whole_drill_as_shown(run_python_blocks):
    run_python_blocks(PAGE)


def test_a_503_that_is_mocked_once_ends_as_a_timeout(httpx_mock):
    httpx_mock.add_response(status_code=503)
    with Client(URL, KEY) as client:
        assert client.decide(DEPOSIT).cause is Cause.TIMEOUT
    httpx_mock.reset()  # It would fail the test for the request that it didn't expect.


def test_the_command_stages_an_outage(run_console_blocks, sandbox, monkeypatch):
    require(shutil.which("curl"), "no curl: install it")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run_console_blocks(PAGE)
    assert sandbox.client().decide(DEPOSIT).status_code == 503


def test_every_story_is_listed():
    section = PAGES[PAGE].partition("## The stories")[2].partition("\n#")[0]
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == list(STORIES)


def test_a_failure_reads_as_shown():
    kind = next(kind for kind, *_ in WRONG if kind.__name__ == "CreditsOnTimeout")
    with pytest.raises(AssertionError) as caught:
        run(kind, "hang")

    (shown,) = blocks(PAGE, "text")
    printed = re.sub(r"drill-\w{12}", "drill-5f0c1e7a9b42", str(caught.value))
    # A request that is on its way when time runs out is noted by the client and by the sandbox.
    printed = "\n".join(dict.fromkeys(printed.splitlines()))
    assert printed.startswith(shown.removesuffix(" ...\n"))
