"""What a migration does to a table, on a DB-API connection to PostgreSQL or SQLite."""

import itertools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

Rows = Sequence[tuple[Any, ...]]

_MARKS = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "${}"}
_NAME_FOLLOWS = re.compile(r"^CREATE (UNIQUE INDEX|INDEX|TRIGGER) ")


class Driver(ABC):
    """A connection with a transaction open. Its SQL has a `?` for each value."""

    clock: str  # SQL for the time as it is now, in epoch seconds.

    def __init__(self, connection: Any, paramstyle: str, schema_prefix: str = "") -> None:
        self._connection = connection
        self._mark = _MARKS[paramstyle]
        self._prefix = schema_prefix

    def table(self, name: str) -> str:
        return self._prefix + name

    def run(self, sql: str, values: Sequence[object] = ()) -> Rows:
        with closing(self._connection.cursor()) as cursor:
            if values:
                numbers = itertools.count(1)
                marked = re.sub(r"\?", lambda _: self._mark.format(next(numbers)), sql)
                cursor.execute(marked, values)
            else:
                cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def now(self) -> float:
        return float(self.run(f"SELECT {self.clock}")[0][0])

    def add_columns(self, table: str, typed_like: Mapping[str, str]) -> None:
        """Add columns that allow NULL, each with the type of another column."""
        types = self._types(table)
        for name, like in typed_like.items():
            self.run(f'ALTER TABLE {self.table(table)} ADD COLUMN "{name}" {types[like]}')

    @abstractmethod
    def _types(self, table: str) -> dict[str, str]: ...

    @abstractmethod
    def sole_use_of(self, table: str) -> AbstractContextManager[None]:
        """Wait for the table's other users, and keep them out until the transaction ends."""

    @abstractmethod
    def update(self, table: str, columns: Sequence[str], rows: Rows) -> None:
        """Write rows, each of which is an id and then the columns' values. The ids rise."""

    @abstractmethod
    def reshape(self, table: str, *, drop: Sequence[str], require: Sequence[str]) -> None:
        """Drop some columns, and make others NOT NULL."""

    @abstractmethod
    def create_index(self, table: str, name: str, columns: str) -> None: ...

    @abstractmethod
    def analyze(self, table: str) -> None:
        """Tell the planner of the new columns, if it needs that to choose an index."""


class Postgres(Driver):
    """It alters a table in place, so its owner, grants, policies and foreign keys stay."""

    clock = "CAST(extract(epoch FROM clock_timestamp()) AS float8)"

    def _types(self, table: str) -> dict[str, str]:
        sql = "SELECT CAST(attname AS text), format_type(atttypid, atttypmod) FROM pg_attribute "
        sql += "WHERE attrelid = CAST(CAST(? AS text) AS regclass)"
        return dict(self.run(sql, [self.table(table)]))

    @contextmanager
    def sole_use_of(self, table: str) -> Iterator[None]:
        self.run(f"LOCK TABLE {self.table(table)} IN ACCESS EXCLUSIVE MODE")
        # An application's limit would cut short an index, and fewer digits would round a time.
        settings = {"statement_timeout": "0", "extra_float_digits": "3"}
        before = {name: self.run(f"SHOW {name}")[0][0] for name in settings}
        self._set(settings)
        yield
        self._set(before)

    def _set(self, settings: Mapping[str, str]) -> None:
        for name, value in settings.items():
            self.run("SELECT set_config(?, ?, true)", [name, value])

    def update(self, table: str, columns: Sequence[str], rows: Rows) -> None:
        # One statement, since some drivers would make a round trip for each row.
        names = ("id", *columns)
        page = json.dumps([dict(zip(names, row, strict=True)) for row in rows], ensure_ascii=False)
        changes = ", ".join(f'"{name}" = page."{name}"' for name in columns)
        sql = f"""
            UPDATE {self.table(table)} AS stored SET {changes}
            FROM json_populate_recordset(CAST(NULL AS {self.table(table)}), CAST(? AS json)) AS page
            WHERE stored.id = page.id AND stored.id BETWEEN ? AND ?"""
        self.run(sql, [page, rows[0][0], rows[-1][0]])

    def reshape(self, table: str, *, drop: Sequence[str], require: Sequence[str]) -> None:
        changes = [f'DROP COLUMN "{name}"' for name in drop]
        changes += [f'ALTER COLUMN "{name}" SET NOT NULL' for name in require]
        self.run(f"ALTER TABLE {self.table(table)} {', '.join(changes)}")

    def create_index(self, table: str, name: str, columns: str) -> None:
        self.run(f"CREATE INDEX {name} ON {self.table(table)} ({columns})")

    def analyze(self, table: str) -> None:
        self.run(f"ANALYZE {self.table(table)}")


class SQLite(Driver):
    clock = "round((julianday('now') - 2440587.5) * 86400.0, 3)"

    def _types(self, table: str) -> dict[str, str]:
        return {name: type for _, name, type, *_ in self._pragma("table_info", table)}

    @contextmanager
    def sole_use_of(self, table: str) -> Iterator[None]:
        self.run(f"UPDATE {self.table(table)} SET id = id WHERE 0")  # It takes the write lock.
        yield

    def update(self, table: str, columns: Sequence[str], rows: Rows) -> None:
        changes = ", ".join(f'"{name}" = ?' for name in columns)
        sql = f"UPDATE {self.table(table)} SET {changes} WHERE id = ?"
        with closing(self._connection.cursor()) as cursor:
            cursor.executemany(sql, [(*values, id) for id, *values in rows])

    def reshape(self, table: str, *, drop: Sequence[str], require: Sequence[str]) -> None:
        """Make the table anew. A rename would take views and foreign keys along with it."""
        self._refuse_cascades(table)
        sql = f"SELECT type, sql FROM {self.table('sqlite_master')} "
        sql += "WHERE tbl_name = ? AND sql IS NOT NULL"
        definitions = self.run(sql, [table])
        old_table = next(text for type, text in definitions if type == "table")

        columns = {}
        for _, name, type, not_null, default, _ in self._pragma("table_info", table):
            if name not in drop:
                constraint = " NOT NULL" if not_null or name in require else ""
                constraint += "" if default is None else f" DEFAULT ({default})"
                columns[name] = f'"{name}" {type}{constraint}'
        columns["id"] += " PRIMARY KEY" + " AUTOINCREMENT" * ("AUTOINCREMENT" in old_table)
        names = ", ".join(f'"{name}"' for name in columns)
        body = ", ".join([*columns.values(), "CONSTRAINT foreshock_gate_ref UNIQUE (deposit_ref)"])

        target = self.table(table)
        self.run("PRAGMA defer_foreign_keys = ON")  # Every row is back before the commit.
        self.run(f"CREATE TABLE {target}_copy AS SELECT {names} FROM {target}")
        self.run(f"DROP TABLE {target}")
        self.run(f"CREATE TABLE {target} ({body})")
        self.run(f"INSERT INTO {target} SELECT * FROM {target}_copy")
        self.run(f"DROP TABLE {target}_copy")
        for type, text in definitions:
            if type != "table":
                self.run(_NAME_FOLLOWS.sub(lambda start: start[0] + self._prefix, text))

    def _refuse_cascades(self, table: str) -> None:
        """To a foreign key that is enforced, dropping a table is deleting its rows."""
        if not self.run("PRAGMA foreign_keys")[0][0]:
            return
        tables = f"SELECT name FROM {self.table('sqlite_master')} WHERE type = 'table'"
        for (child,) in self.run(tables):
            for _, _, parent, _, _, _, on_delete, _ in self._pragma("foreign_key_list", child):
                if parent.lower() == table and on_delete not in ("NO ACTION", "RESTRICT"):
                    raise RuntimeError(
                        f"{child} refers to {table} with ON DELETE {on_delete}, so the upgrade "
                        "would change its rows: run it with PRAGMA foreign_keys = OFF"
                    )

    def _pragma(self, name: str, table: str) -> Rows:
        quoted = table.replace('"', '""')
        return self.run(f'PRAGMA {self._prefix}{name}("{quoted}")')

    def create_index(self, table: str, name: str, columns: str) -> None:
        self.run(f"CREATE INDEX {self._prefix}{name} ON {table} ({columns})")

    def analyze(self, table: str) -> None:
        """New tables have no statistics either, and the gate's queries need none."""
