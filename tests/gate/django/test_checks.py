from types import ModuleType

import pytest
from django.core import checks
from django.db import connections

from foreshock.gate.django import DjangoStore

pytestmark = pytest.mark.parametrize("alias", ["default"], indirect=True)


class KeepsTheGateOut:
    def allow_migrate(self, db, app_label, **hints):
        return app_label != "foreshock_gate"


def __getattr__(name):
    """As an application's module does, this makes the store when the gate is first imported."""
    if name == "gate_made_on_import":
        return DjangoStore()
    raise AttributeError(name)


def problems():
    return [f"{problem.id}: {problem.msg}" for problem in checks.run_checks()]


def test_a_right_project_has_no_problem(gate):
    assert problems() == []


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (None, "Set FORESHOCK_GATE to the dotted path"),
        ("no_such_module.gate", "can't be imported: No module named 'no_such_module'"),
        ("ledger:gate", "can't be imported: ledger:gate doesn't look like a module path"),
        ("tests.gate.service.deposit", "must name a Gate whose store is a DjangoStore"),
    ],
)
def test_a_missing_or_wrong_setting_is_reported(gate, settings, path, message):
    settings.FORESHOCK_GATE = path
    if path is None:
        del settings.FORESHOCK_GATE
    [problem] = problems()
    assert problem.startswith("foreshock_gate.E001")
    assert message in problem


def test_an_unsupported_database_is_reported_by_name(gate, settings, monkeypatch):
    settings.FORESHOCK_GATE = f"{__name__}.gate_made_on_import"
    monkeypatch.setattr(connections["default"], "vendor", "mysql")
    monkeypatch.setattr(connections["default"], "display_name", "MySQL")
    assert problems() == [
        "foreshock_gate.E002: "
        "The gate needs PostgreSQL or SQLite, and the database 'default' is MySQL."
    ]


def test_a_driver_whose_error_codes_the_gate_cannot_read_is_reported(gate, settings, monkeypatch):
    settings.FORESHOCK_GATE = f"{__name__}.gate_made_on_import"
    monkeypatch.setattr(connections["default"], "vendor", "postgresql")
    monkeypatch.setattr(connections["default"], "Database", ModuleType("pg8000.dbapi"))
    assert problems() == [
        "foreshock_gate.E002: The gate needs the driver psycopg or psycopg2, "
        "and the database 'default' uses pg8000, whose error codes it can't read."
    ]


def test_an_unknown_alias_and_one_that_never_commits_are_refused(alias, monkeypatch):
    with pytest.raises(ValueError, match="'ledger', which is no alias in DATABASES"):
        DjangoStore("ledger")
    monkeypatch.setitem(connections[alias].settings_dict, "AUTOCOMMIT", False)
    with pytest.raises(ValueError, match="sets AUTOCOMMIT to False"):
        DjangoStore()


def test_a_router_that_keeps_the_tables_out_is_reported(gate, settings):
    settings.DATABASE_ROUTERS = [KeepsTheGateOut()]
    assert [problem[:19] for problem in problems()] == ["foreshock_gate.E003"]
