"""Loading the files in `fixtures/`, and reading tables whole. Never edit one of those files."""

from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

FIXTURES = Path(__file__).parent / "fixtures"
# 0.2.0 wrote these cases. They replace those of a database of schema 1, on either store.
EVERY_STATE = FIXTURES / "v1.every-state.sql"
# 0.3.0 wrote these, which later rules read in a new way. They replace the cases of schema 2.
MORE_STATES = FIXTURES / "v2.more-states.sql"
# 0.4.0 wrote these: twins that one operator voided, releases that wait, and each kind of hold.
VOIDS = FIXTURES / "v2.voids.sql"


@contextmanager
def connected(url):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        yield db


def dump_for(url, name, folder=FIXTURES):
    return folder / f"{name}.{'sqlite' if url.startswith('sqlite') else 'postgres'}.sql"


def run_script(url, script):
    with closing(sa.create_engine(url, poolclass=sa.NullPool).raw_connection()) as db:
        (db.executescript if url.startswith("sqlite") else db.execute)(script)
        db.commit()


def load(url, *paths):
    for path in paths:
        run_script(url, path.read_text(encoding="utf-8"))


def rows(url, table, columns="*"):
    with connected(url) as db:
        return [
            tuple(row) for row in db.execute(sa.text(f"SELECT {columns} FROM {table} ORDER BY 1"))
        ]


def shape(url):
    """Describe the gate's tables: their columns in order, their keys and their indexes."""
    with connected(url) as db:
        inspector = sa.inspect(db)
        return {
            table: [
                [
                    (column["name"], str(column["type"]), column["nullable"], column["default"])
                    for column in inspector.get_columns(table)
                ],
                inspector.get_pk_constraint(table),
                inspector.get_unique_constraints(table),
                [
                    (index["name"], index["column_names"], index["unique"], _condition(index))
                    for index in sorted(inspector.get_indexes(table), key=lambda i: i["name"])
                ],
            ]
            for table in inspector.get_table_names()
            if table.startswith("foreshock_gate")
        }


def _condition(index):
    return [str(value) for value in index.get("dialect_options", {}).values()]


def everything(url):
    tables = shape(url)
    return tables, {table: rows(url, table) for table in tables}
