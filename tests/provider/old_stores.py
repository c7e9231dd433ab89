"""Stores that earlier releases wrote. Never regenerate one: add another."""

import shutil
from pathlib import Path

import sqlalchemy as sa

from tests.support.postgres import sql

FIXTURES = Path(__file__).with_name("fixtures")


def restore(database_url, fixture):
    """Load a store, and make its unknown executions due."""
    url = sa.make_url(database_url)
    if url.get_backend_name() == "sqlite":
        shutil.copy(FIXTURES / f"{fixture}.sqlite3", url.database)
    else:
        sql(url, (FIXTURES / f"{fixture}.postgres.sql").read_text())
    # They are due even where the clock is set to before the fixture was written.
    sql(url, "UPDATE foreshock_executions SET finish_at = finish_at - 1e9")
