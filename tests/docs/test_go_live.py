import json
import re
from types import SimpleNamespace

import pytest

from foreshock._deposit_json import deposit_from_json
from foreshock.preflight.report import ACCEPTABLE, MUSTS, NOTES
from foreshock.testing import MATRIX
from tests.preflight.services import differs
from tests.support import KEY
from tests.support.docs import PAGES, blocks
from tests.support.recipes import bitcoin, erc20, xrp
from tests.support.wire import serve

PAGE = "docs/go-live.md"


@pytest.fixture
def sandbox():
    """In place of the sandbox, against which no preflight passes."""
    _, bad = blocks(PAGE, "json")
    listed = {json.loads(line)["from_address"].lower() for line in bad.splitlines()}

    def is_bad(self, deposit):
        return not listed.isdisjoint(map(str.lower, self.senders(deposit)))

    with serve(differs(is_bad=is_bad)) as running:
        yield SimpleNamespace(url=running.url, api_key=KEY)


def test_the_preflight_passes(run_console_blocks, tmp_path):
    for name, text in zip(["clean.jsonl", "bad.jsonl"], blocks(PAGE, "json"), strict=True):
        (tmp_path / name).write_text(text)

    run_console_blocks(PAGE)


def test_the_sample_files_have_the_fields_and_refs_that_the_recipes_send():
    def shape(deposit):
        return sorted(json.loads(deposit.to_json())), len(deposit.deposit_ref)

    for text in blocks(PAGE, "json"):
        samples = [deposit_from_json(json.loads(line))[0] for line in text.splitlines()]
        assert list(map(shape, samples)) == [shape(recipe()) for recipe in (erc20, bitcoin, xrp)]


def test_each_check_and_note_is_named():
    assert [name for name in MUSTS | NOTES if f"`{name}`" not in PAGES[PAGE]] == []


def test_the_page_offers_to_accept_what_the_command_does():
    assert tuple(re.findall(r"`--accept (\w+)`", PAGES[PAGE])) == ACCEPTABLE


def test_each_scenario_to_play_exists():
    named = set(re.findall(r"[Pp]lay `(\w+)`", PAGES[PAGE]))
    assert named
    assert named <= {scenario.name for scenario in MATRIX}
