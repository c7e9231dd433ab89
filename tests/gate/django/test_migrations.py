"""Databases of each migration open whole. Never edit a file in `fixtures/`.

They have the cases of `tests/gate/fixtures/`, in the tables that Django made.
"""

from pathlib import Path

import attrs
import pytest
from django.core.management import call_command
from django.db import connections

from foreshock.gate._row import EventRow, Row
from foreshock.gate.django.models import Case, Event
from tests.gate import test_fixtures as shared
from tests.gate.django.books import books_at
from tests.gate.service import kinds, standing


@pytest.fixture
def books(database_url, django_db_blocker):
    with django_db_blocker.unblock(), books_at(database_url) as opened:
        name = "0001.postgres.sql" if opened.is_postgres else "0001.sqlite.sql"
        script = (Path(__file__).parent / "fixtures" / name).read_text(encoding="utf-8")
        with connections[opened.store.using].cursor() as cursor:
            (cursor.execute if opened.is_postgres else cursor.executescript)(script)
        opened.migrate()
        yield opened


def test_the_first_schema_has_every_case_and_event_after_migrate(gate, books):
    for ref, expected in shared.V1.items():
        case = gate.get(ref)
        assert " ".join([standing(case), str(case.round), *kinds(gate, ref)]) == expected
    assert gate.get("credited").deposit.memo == "é🦊"
    assert list(gate.reconcile(books.postings)) == []


def test_work_goes_on_where_the_first_schema_left_it(gate, books):
    shared.test_work_goes_on_where_version_1_left_it(gate, books)


def test_the_migrations_match_the_models(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        call_command("makemigrations", "foreshock_gate", check=True, dry_run=True)


@pytest.mark.parametrize(("model", "row"), [(Case, Row), (Event, EventRow)])
def test_a_model_has_the_fields_of_the_gates_row(model, row):
    assert [field.name for field in model._meta.fields] == list(attrs.fields_dict(row))
