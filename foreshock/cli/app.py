"""The command group. Each command imports its extra only when it runs."""

import click

from .._version import __version__
from .conformance import conformance
from .decide import decide
from .demo import demo
from .executions import executions
from .sandbox import sandbox
from .serve import serve


@click.group(
    "foreshock",
    commands=[conformance, decide, demo, executions, sandbox, serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def app() -> None:
    """Fail-closed deposit decisions. Start with `foreshock demo`."""
