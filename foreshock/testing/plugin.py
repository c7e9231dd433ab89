"""The pytest plugin: two fixtures, and nothing that runs unless a test asks for one."""

from collections.abc import Iterator

import pytest

from .. import testing
from .matrix import MATRIX
from .stories import STORIES


@pytest.fixture
def foreshock_sandbox() -> Iterator["testing.Sandbox"]:
    """A running stand-in for the screening service."""
    with testing.Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(params=[*MATRIX, *STORIES], ids=lambda play: getattr(play, "name", play))
def foreshock_drill(request: pytest.FixtureRequest) -> Iterator["testing.Drill"]:
    """Runs the test once for each scenario of the fault matrix, and once for each story."""
    with testing.Sandbox() as sandbox:
        yield testing.Drill(sandbox, request.param)
