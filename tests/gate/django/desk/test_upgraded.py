"""The desk shows the cases and events that 0.2.0 stored."""

import re
from pathlib import Path

import pytest

from foreshock.gate.django.models import Case
from tests.gate import stored
from tests.gate.django.books import books_at

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def alias(books):
    return books.store.using


@pytest.fixture
def books(database_url, django_db_setup, django_db_blocker):
    stored.load(database_url, stored.dump_for(database_url, "0001", FIXTURES), stored.EVERY_STATE)
    with django_db_blocker.unblock(), books_at(database_url) as opened:
        yield opened


def test_until_the_migration_each_page_names_it(books, ann):
    for page in (ann.queue(), ann.visit(f"{ann.QUEUE}1/")):
        assert page.status == 503
        assert "run “manage.py migrate”" in page.text


def test_so_does_the_queue_where_the_tables_are_missing(books, ann):
    books.query("DROP TABLE foreshock_gate_cases")
    assert "run “manage.py migrate”" in ann.queue().text


def test_each_upgraded_case_has_its_page_and_each_event_its_words(books, alias, ann):
    books.migrate()
    refs = list(Case.objects.using(alias).values_list("deposit_ref", flat=True))
    assert f"{len(refs)} deposits." in ann.queue(state="ANY").text

    titles = set()
    for ref in refs:
        page = ann.open(ref)
        assert page.status == 200
        titles.update(re.findall(r"</time>\s*<strong>([^<]*)", page.html))

    assert "Changed by a software upgrade" in titles
    assert not [title for title in titles if re.fullmatch("[a-z_]+", title)]  # A bare kind.


def test_both_pages_warn_of_a_transfer_that_was_credited_and_rejected(books, gate, ann):
    books.migrate()
    (twin,) = [case for case in gate.twins("unrouted_twin") if case.state == "CREDITED"]
    credited = twin.deposit.deposit_ref

    assert f"credited as “{credited}”. Tell compliance." in ann.open("unrouted_twin").text
    ann.act("void", "unrouted_twin")
    assert "rejected this same transfer as “unrouted_twin”" in ann.open(credited).text
    for ref in ("unrouted_second", "label_twin"):  # Only rejected, and only credited.
        assert "Tell compliance" not in ann.open(ref).text
