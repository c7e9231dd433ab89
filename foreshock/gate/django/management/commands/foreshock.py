"""`manage.py foreshock`: the commands of `foreshock gate`, on the gate that the settings name."""

import argparse
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click
from django.core.management.base import BaseCommand, CommandError, CommandParser

from .....cli.gate.commands import COMMANDS
from .....cli.gate.watchdog import owns_the_process
from ...conf import load_gate

_GROUP = click.Group(commands=COMMANDS, help="Watch, sweep and review the ledger's holds.")
_TAKE_A_VALUE = {
    option.opts[0]
    for command in COMMANDS
    for option in command.params
    if isinstance(option, click.Option) and not option.is_flag
}


class Command(BaseCommand):
    help = _GROUP.help or ""
    requires_system_checks = ("foreshock_gate",)
    _is_the_program = False

    def run_from_argv(self, argv: list[str]) -> None:
        self._is_the_program = True
        super().run_from_argv(argv)

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        """Take Django's own options, such as --settings, and leave the rest to the commands."""
        parser = super().create_parser(prog_name, subcommand, add_help=False, allow_abbrev=False)

        def parse_args(args: list[str]) -> argparse.Namespace:
            # Joined to its option, a value such as the reason "-very odd" isn't read as -v.
            words = iter(args)
            joined = [f"{w}={next(words, '')}" if w in _TAKE_A_VALUE else w for w in words]
            options, rest = parser.parse_known_args(joined)
            options.args = rest
            return options

        parser.parse_args = parse_args  # type: ignore[assignment]
        return parser

    def print_help(self, prog_name: str, subcommand: str) -> None:
        self.handle("--help")

    def handle(self, *args: str, **options: Any) -> None:
        token = owns_the_process.set(self._is_the_program)
        # As call_command() expects: output goes where it says, and a failure is a CommandError.
        with redirect_stdout(self.stdout._out), redirect_stderr(self.stderr._out):
            try:
                _GROUP.main(
                    args or ["--help"], "manage.py foreshock", obj=load_gate, standalone_mode=False
                )
            except click.ClickException as error:
                raise CommandError(error.format_message(), returncode=error.exit_code) from None
            except click.Abort:
                raise CommandError("Interrupted.") from None
            finally:
                owns_the_process.reset(token)
