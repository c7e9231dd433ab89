"""Django's `migrate` upgrades the tables and cases of 0.2.0, as `create_tables()` does."""

from pathlib import Path

import attrs
import pytest
from django.core.management import call_command
from django.db import connections
from django.db.migrations.exceptions import IrreversibleError

from foreshock.gate._migrations import schema2
from foreshock.gate._row import EventRow, Row
from foreshock.gate.django.models import Case, Event
from tests.gate import stored
from tests.gate.django.books import books_at
from tests.gate.migrations.test_upgraded_cases import *  # noqa: F403
from tests.gate.service import deposit

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def old_url(database_url):
    stored.load(database_url, stored.dump_for(database_url, "0001", FIXTURES), stored.EVERY_STATE)
    return database_url


@pytest.fixture
def books(old_url, django_db_blocker):
    with django_db_blocker.unblock(), books_at(old_url) as opened:
        yield opened


def test_the_upgraded_tables_are_those_that_the_models_describe(old_url, books):
    books.migrate()
    upgraded = stored.shape(old_url)["foreshock_gate_cases"]

    with connections[books.store.using].schema_editor() as editor:
        editor.delete_model(Case)
        editor.create_model(Case)

    columns, *rest = stored.shape(old_url)["foreshock_gate_cases"]
    assert [sorted(upgraded[0]), *upgraded[1:]] == [sorted(columns), *rest]


def test_the_gate_refuses_old_tables_by_name(gate, service):
    reads = (gate.summary, lambda: gate.get("review"), lambda: list(gate.holds()))
    for call in (*reads, gate.sweep, lambda: gate.handle(deposit())):
        with pytest.raises(RuntimeError, match=r"foreshock_gate_cases is as foreshock 0\.2 made"):
            call()
    assert service.requests == []


def test_a_migration_that_fails_at_its_end_changes_nothing(old_url, books, monkeypatch):
    def die(driver, now):
        raise KeyboardInterrupt

    before = stored.everything(old_url)
    monkeypatch.setattr(schema2, "_hold_twins", die)

    with pytest.raises(KeyboardInterrupt):
        books.migrate()

    assert stored.everything(old_url) == before


def test_a_downgrade_is_refused(old_url, books):
    books.migrate()
    before = stored.everything(old_url)

    with pytest.raises(IrreversibleError, match="can't go back"):
        call_command("migrate", "foreshock_gate", "0001", database=books.store.using, verbosity=0)

    assert stored.everything(old_url) == before


def test_the_migrations_match_the_models(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        call_command("makemigrations", "foreshock_gate", check=True, dry_run=True)


@pytest.mark.parametrize(("model", "row"), [(Case, Row), (Event, EventRow)])
def test_a_model_has_the_fields_of_the_gates_row(model, row):
    assert {field.name for field in model._meta.fields} == set(attrs.fields_dict(row))


def test_sqlmigrate_changes_nothing(old_url, books):
    before = stored.everything(old_url)

    printed = call_command("sqlmigrate", "foreshock_gate", "0002", database=books.store.using)

    assert stored.everything(old_url) == before
    assert "CANNOT BE WRITTEN AS SQL" in printed
