"""What every command of `foreshock gate` shares."""

import functools
from collections.abc import Callable
from typing import Any

import click

from ..._errors import BadValue
from . import output as output

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def with_gate(command: Callable[..., None]) -> Callable[..., None]:
    """Pass the gate first, and report whatever goes wrong in one line.

    The gate comes from calling the context's `obj`, so that `--help` loads no application.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        gate = click.get_current_context().obj()
        try:
            command(gate, **arguments)
        except (click.ClickException, BrokenPipeError):
            raise
        except BadValue as error:
            raise click.UsageError(f"--{error.name.replace('_', '-')} {error.problem}.") from None
        except Exception as error:  # noqa: BLE001 - each store and callback has errors of its own
            raise click.ClickException(output.describe(error)) from None

    return run
