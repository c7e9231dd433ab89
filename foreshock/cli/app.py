"""The command group. Each command imports its extra only when it runs."""

import click

from .._version import __version__
from .conformance import conformance
from .decide import decide
from .demo import demo
from .executions import executions
from .gate.commands import gate_group
from .preflight import preflight
from .sandbox import sandbox
from .serve import serve

SECTIONS: dict[str, list[click.Command]] = {
    "Deciding deposits": [demo, decide],
    "Running a ledger on the gate": [gate_group],
    "Testing and going live": [sandbox, preflight],
    "The provider, a separate protocol that a Python ledger doesn't need": [
        serve,
        executions,
        conformance,
    ],
}


class _Sectioned(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:11}", c.get_short_help_str(80)) for c in commands])


@click.group(
    "foreshock",
    cls=_Sectioned,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def app() -> None:
    """Fail-closed deposit decisions. Start with `foreshock demo`."""
