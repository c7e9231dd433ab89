"""A throwaway database, for the soak, the benchmarks and the tests."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def scratch_database() -> Iterator[str]:
    """Yield the URL of a new database on the server that FORESHOCK_TEST_POSTGRES names."""
    server, name = os.environ["FORESHOCK_TEST_POSTGRES"], f"scratch_{secrets.token_hex(6)}"
    admin = sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield admin.url.set(database=name).render_as_string(hide_password=False)
        finally:
            db.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
