import json
import re

import pytest

from foreshock._deposit_json import deposit_from_json
from foreshock.preflight.report import MUSTS, NOTES
from foreshock.testing import MATRIX, Sandbox
from tests.support.docs import PAGES, blocks
from tests.support.recipes import bitcoin, erc20, xrp

PAGE = "docs/go-live.md"


@pytest.fixture
def sandbox():
    _, bad = blocks(PAGE, "json")
    with Sandbox(deny=[json.loads(line)["from_address"] for line in bad.splitlines()]) as running:
        yield running


def test_the_preflight_passes(run_console_blocks, sandbox, tmp_path):
    for name, text in zip(["clean.jsonl", "bad.jsonl"], blocks(PAGE, "json"), strict=True):
        (tmp_path / name).write_text(text)

    run_console_blocks(PAGE)

    assert {request.verdict for request in sandbox.requests} >= {"CREDIT", "REJECT"}


def test_the_sample_files_have_the_fields_and_refs_that_the_recipes_send():
    def shape(deposit):
        return sorted(json.loads(deposit.to_json())), len(deposit.deposit_ref)

    for text in blocks(PAGE, "json"):
        samples = [deposit_from_json(json.loads(line))[0] for line in text.splitlines()]
        assert list(map(shape, samples)) == [shape(recipe()) for recipe in (erc20, bitcoin, xrp)]


def test_each_check_and_note_is_named():
    assert [name for name in MUSTS | NOTES if f"`{name}`" not in PAGES[PAGE]] == []


def test_each_scenario_to_play_exists():
    named = set(re.findall(r"[Pp]lay `(\w+)`", PAGES[PAGE]))
    assert named
    assert named <= {scenario.name for scenario in MATRIX}
