"""The pytest plugin: two fixtures, and nothing that runs unless a test asks for one."""

from collections.abc import Iterator

import pytest

from .. import testing
from .matrix import MATRIX
from .stories import STORIES


@pytest.fixture
def foreshock_sandbox() -> Iterator["testing.Sandbox"]:
    """A running Sandbox: a stand-in for the screening service, which answers CREDIT at first."""
    with testing.Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(params=[*MATRIX, *STORIES], ids=lambda play: getattr(play, "name", play))
def foreshock_drill(request: pytest.FixtureRequest) -> Iterator["testing.Drill"]:
    """A Drill for your ledger. The test runs once for each scenario, and once for each story."""
    with testing.Sandbox() as sandbox:
        yield testing.Drill(sandbox, request.param)
