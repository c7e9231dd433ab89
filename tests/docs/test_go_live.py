import re

import pytest

from foreshock.preflight.report import MUSTS, NOTES
from foreshock.testing import MATRIX, Sandbox
from tests.support.docs import PAGES, blocks

PAGE = "docs/go-live.md"


@pytest.fixture
def sandbox():
    with Sandbox(deny=["0x" + "bad0" * 10]) as running:
        yield running


def test_the_preflight_passes(run_console_blocks, sandbox, tmp_path):
    for name, text in zip(["clean.jsonl", "bad.jsonl"], blocks(PAGE, "json"), strict=True):
        (tmp_path / name).write_text(text)

    run_console_blocks(PAGE)

    assert {request.verdict for request in sandbox.requests} >= {"CREDIT", "REJECT"}


def test_each_check_and_note_is_named():
    assert [name for name in MUSTS | NOTES if f"`{name}`" not in PAGES[PAGE]] == []


def test_each_scenario_to_play_exists():
    named = set(re.findall(r"[Pp]lay `(\w+)`", PAGES[PAGE]))
    assert named
    assert named <= {scenario.name for scenario in MATRIX}
