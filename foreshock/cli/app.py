"""The command group. Each command imports its extra only when it runs."""

import click

from .._version import __version__
from .decide import decide
from .demo import demo
from .sandbox import sandbox


@click.group(
    "foreshock",
    commands=[decide, demo, sandbox],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def app() -> None:
    """Fail-closed deposit decisions. Start with `foreshock demo`."""
