"""`manage.py foreshock`. What each command does is tested in `tests/cli/gate/test_commands.py`."""

import io
import json
import threading

import pytest
from django.core.management import CommandError, call_command, execute_from_command_line

from foreshock.cli.gate.commands import COMMANDS
from tests.gate.service import REVIEW
from tests.support import eventually

pytestmark = pytest.mark.parametrize("alias", ["default"], indirect=True)


def foreshock(*arguments):
    call_command("foreshock", *arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue()


def test_call_command_sweeps_and_acts_and_prints_where_it_is_told(deliver, books):
    deliver(REVIEW)
    deliver(503, "b")
    books.pass_time(60)

    assert "SERVER_ERROR" in foreshock("status")
    assert "Swept 1" in foreshock("sweep")
    assert "1 of 2" in foreshock("release", "a", "--operator", "ann", "--reason", "-very sure")
    released = foreshock("release", "a", "--operator=bob", "--reason", "-v", "--json")

    assert json.loads(released)["state"] == "CREDITED"
    assert books.credited == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["status", "--max-age", "0"], 1, "The oldest hold is"),
        (["show", "nobody"], 1, "no deposit 'nobody'"),
        (["void", "a"], 2, "Missing option '--operator'"),
        (["credit"], 2, "No such command"),
    ],
)
def test_a_failure_is_a_command_error_with_its_exit_code(deliver, arguments, code, message):
    deliver(REVIEW)
    with pytest.raises(CommandError, match=message) as raised:
        foreshock(*arguments)
    assert raised.value.returncode == code


def test_only_a_status_that_owns_its_process_may_end_it(gate, monkeypatch):
    watched = []

    def summary():
        watched.append("foreshock-watchdog" in [thread.name for thread in threading.enumerate()])
        return []

    monkeypatch.setattr(gate, "summary", summary)
    eventually(lambda: all(each.name != "foreshock-watchdog" for each in threading.enumerate()))

    foreshock("status")
    execute_from_command_line(["manage.py", "foreshock", "status"])

    assert watched == [False, True]


@pytest.mark.parametrize("line", ["foreshock", "foreshock --help", "help foreshock"])
def test_help_lists_every_command(gate, capsys, line):
    execute_from_command_line(["manage.py", *line.split()])
    printed = capsys.readouterr().out
    assert all(f"\n  {command.name} " in printed for command in COMMANDS)


@pytest.mark.parametrize(
    "line", ["--no-color -v 0 status --json", "status --pythonpath . --json --traceback"]
)
def test_djangos_own_options_go_before_or_after(gate, capsys, monkeypatch, line):
    monkeypatch.syspath_prepend(".")  # So that the path is restored afterwards.
    execute_from_command_line(["manage.py", "foreshock", *line.split()])
    assert capsys.readouterr().out == "[]\n"
