"""Upgrading the tables with `create_tables()`, and with Alembic as the docs set it up."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from foreshock.gate._migrations import schema2
from foreshock.gate.sqlalchemy import SQLAlchemyStore, upgrade_tables
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import deposit, standing
from tests.support.docs import blocks

CASES = "foreshock_gate_cases"
CREATE_TABLES = """
import sys, sqlalchemy
from foreshock.gate.sqlalchemy import SQLAlchemyStore
options = {"timeout": 120} if sys.argv[1].startswith("sqlite") else {}
store = SQLAlchemyStore(sqlalchemy.create_engine(sys.argv[1], connect_args=options))
print(flush=True)
input()
store.create_tables()
"""


@pytest.fixture
def books(database_url):
    """The books of 0.2.0, not yet upgraded."""
    stored.load(database_url, stored.dump_for(database_url, "v1"), stored.EVERY_STATE)
    with closing(SQLAlchemyBooks(database_url)) as opened:
        yield opened


def create_tables(url, **options):
    SQLAlchemyStore(sa.create_engine(url, poolclass=sa.NullPool, **options)).create_tables()


def drop_tables(url):
    SQLAlchemyStore.metadata.drop_all(sa.create_engine(url, poolclass=sa.NullPool))


def load_old(url, script=""):
    stored.load(url, stored.dump_for(url, "v1"))
    stored.run_script(url, script or "SELECT 1")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_upgraded_tables_equal_new_ones(database_url, version):
    stored.load(database_url, stored.dump_for(database_url, version))
    create_tables(database_url)
    upgraded = stored.shape(database_url)
    assert stored.rows(database_url, "foreshock_gate_schema") == [(2,)]

    drop_tables(database_url)
    create_tables(database_url)

    assert upgraded == stored.shape(database_url)


def test_the_gate_refuses_old_tables_by_name(gate, service):
    for call in (gate.summary, gate.sweep, lambda: gate.handle(deposit())):
        with pytest.raises(RuntimeError, match=f"{CASES} has schema version 1.*create_tables"):
            call()
    assert service.requests == []


def test_an_old_workers_statements_fail_afterwards(books):
    books.store.create_tables()

    # 0.2.0 names `claim` whenever it reads, adds or changes a case.
    with pytest.raises(sa.exc.DBAPIError, match="claim"):
        books.query(f"SELECT {CASES}.claim FROM {CASES}")


def test_an_upgrade_that_fails_at_its_end_changes_nothing(books, database_url, monkeypatch):
    def die(driver, now):
        raise KeyboardInterrupt

    before = stored.everything(database_url)
    monkeypatch.setattr(schema2, "_hold_twins", die)

    with pytest.raises(KeyboardInterrupt):
        books.store.create_tables()

    assert stored.everything(database_url) == before


def test_processes_that_start_together_upgrade_once(books, gate, database_url):
    arguments = [sys.executable, "-c", CREATE_TABLES, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(arguments, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate(timeout=120)

    assert [process.returncode for process in processes] == [0, 0, 0]
    assert [event.kind for event in gate.history("cut_short")] == ["decision", "upgrade"]


def test_the_applications_own_view_index_and_foreign_key_survive(books, database_url):
    books.query("CREATE VIEW mine AS SELECT deposit_ref FROM foreshock_gate_cases WHERE id = -1")
    books.query(f"CREATE INDEX my_index ON {CASES} (pool)")
    books.query(f"ALTER TABLE {CASES} ADD COLUMN tenant TEXT NOT NULL DEFAULT 'ours'")
    key = f"REFERENCES {CASES} (deposit_ref) DEFERRABLE INITIALLY DEFERRED"
    books.query(f"CREATE TABLE entries (a TEXT {key}, b TEXT REFERENCES {CASES} (deposit_ref))")
    books.query("INSERT INTO entries VALUES ('review', 'review')")

    books.store.create_tables()

    assert (books.query("SELECT * FROM mine"), len(books.query("SELECT * FROM entries"))) == ([], 1)
    assert books.query(f"SELECT DISTINCT tenant FROM {CASES}") == [("ours",)]
    columns, _, _, indexes = stored.shape(database_url)[CASES]
    assert "my_index" in [name for name, *_ in indexes]
    assert "'ours'" in next(default for name, *_, default in columns if name == "tenant")
    with pytest.raises(sa.exc.IntegrityError):
        books.query("INSERT INTO entries VALUES ('review', 'nobody')")


def test_sqlite_never_cascades_into_the_books(tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    load_old(
        url,
        f"""CREATE TABLE entries (ref TEXT REFERENCES {CASES} (deposit_ref) ON DELETE CASCADE);
        INSERT INTO entries VALUES ('credited')""",
    )

    with (
        closing(SQLAlchemyBooks(url)) as books,
        pytest.raises(RuntimeError, match="entries refers"),
    ):
        books.store.create_tables()
    create_tables(url)  # SQLite enforces no foreign key unless it is told to.

    assert stored.rows(url, "entries") == [("credited",)]


def test_sqlite_needs_nothing_newer_than_3_24(tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    stored.load(url, stored.dump_for(url, "v1"), stored.EVERY_STATE)
    statements = []

    def connect():
        connection = sqlite3.connect(tmp_path / "old.db")
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        connection.set_trace_callback(statements.append)
        return connection

    create_tables(url, creator=connect)

    words = ("RENAME", "DROP COLUMN", "RETURNING", "sqlite_schema")
    assert f"DROP TABLE {CASES}" in statements
    assert [each for each in statements if any(word in each for word in words)] == []


def test_postgres_keeps_grants_and_the_callers_settings(postgres_url):
    load_old(postgres_url, f"GRANT SELECT, UPDATE ON {CASES} TO pg_monitor")
    grants = f"SELECT CAST(relacl AS text) FROM pg_class WHERE relname = '{CASES}'"
    with stored.connected(postgres_url) as db:
        before = db.exec_driver_sql(grants).scalar()
        db.exec_driver_sql("SET statement_timeout = '77s'")

        upgrade_tables(db)

        assert db.exec_driver_sql("SHOW statement_timeout").scalar() == "77s"
        assert db.exec_driver_sql(grants).scalar() == before
    assert "pg_monitor=rw" in before


def test_tables_in_a_schema_of_their_own_are_upgraded(postgres_url):
    load_old(postgres_url, 'ALTER SCHEMA public RENAME TO "The gate"; CREATE SCHEMA public')

    create_tables(postgres_url, execution_options={"schema_translate_map": {None: "The gate"}})

    assert ("STORED_FAULT",) in stored.rows(postgres_url, f'"The gate".{CASES}', "hold_kind")
    assert stored.shape(postgres_url) == {}


def test_a_case_that_the_callers_snapshot_misses_stops_the_upgrade(postgres_url):
    load_old(postgres_url)
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool, isolation_level="SERIALIZABLE")
    with engine.connect() as db:
        db.exec_driver_sql("SELECT 1")
        copy = f"CREATE TEMP TABLE one AS SELECT * FROM {CASES} LIMIT 1;"
        copy += f"UPDATE one SET id = 99, deposit_ref = 'new'; INSERT INTO {CASES} TABLE one"
        stored.run_script(postgres_url, copy)

        with pytest.raises(Exception, match="contains null values"):
            upgrade_tables(db)


def test_create_all_makes_tables_that_the_gate_accepts(books, gate, database_url):
    drop_tables(database_url)

    SQLAlchemyStore.metadata.create_all(books.engine)

    assert standing(gate.handle(deposit())) == "CREDITED NONE None"


class Alembic:
    """A project from `alembic init`, with the page's two blocks pasted in."""

    def __init__(self, home, url, **options):
        self.config = Config(home / "alembic.ini")
        command.init(self.config, str(home / "migrations"))
        self.config = Config(home / "alembic.ini")
        self.config.set_main_option("sqlalchemy.url", url)
        self.revision, env = (
            next(block for block in blocks("docs/gate/database.md", "python") if word in block)
            for word in ("op.get_bind()", "include_name")
        )
        path = home / "migrations/env.py"
        text = path.read_text().replace("fileConfig(config.config_file_name)", "pass")
        ledger = "import sqlalchemy as sa\nmetadata = sa.MetaData()\n"
        for table, column in (("postings", "amount"), ("routings", "pool")):
            columns = f"sa.Column('ref', sa.Text), sa.Column('{column}', sa.Text)"
            ledger += f"sa.Table('{table}', metadata, {columns})\n"
        text = text.replace("target_metadata = None", ledger + env)
        arguments = f"connection=connection, include_name=include_name, **{options!r},"
        path.write_text(text.replace("connection=connection,", arguments))

    def write(self, edit, **options):
        path = command.revision(self.config, **options).path
        with open(path, "r+") as file:
            text = edit(file.read())
            file.seek(0)
            file.write(text)

    def add_the_documented_revision(self):
        self.write(lambda text: text[: text.index("def upgrade")] + self.revision)

    def upgrade(self, **options):
        command.upgrade(self.config, "head", **options)


@pytest.fixture
def alembic(books, database_url, tmp_path):
    books.query("DELETE FROM foreshock_gate_schema")  # Under Alembic, 0.2.0 stored no version.
    return Alembic(tmp_path, database_url)


def test_the_documented_revision_upgrades_and_stamps(alembic, books, gate, database_url):
    books.query("CREATE TABLE foreshock_executions (key TEXT)")
    books.query("CREATE TABLE foreshock_schema (version INTEGER)")
    alembic.add_the_documented_revision()

    alembic.upgrade()

    command.check(alembic.config)
    assert stored.rows(database_url, "foreshock_gate_schema") == [(2,)]
    assert standing(gate.get("label_twin")) == "HELD REVIEW DUPLICATE_TRANSFER"
    with pytest.raises(RuntimeError, match="can't go back"):
        command.downgrade(alembic.config, "-1")


def test_the_documented_revision_creates_the_tables(alembic, gate, database_url):
    drop_tables(database_url)
    alembic.add_the_documented_revision()

    alembic.upgrade()

    command.check(alembic.config)
    assert standing(gate.handle(deposit())) == "CREDITED NONE None"


def test_a_revision_that_fails_after_the_call_changes_nothing(alembic, database_url):
    before = stored.everything(database_url)
    alembic.revision = alembic.revision.replace("op.get_bind())", "op.get_bind()); 1 / 0")
    alembic.add_the_documented_revision()

    with pytest.raises(ZeroDivisionError):
        alembic.upgrade()

    assert stored.everything(database_url) == before


def test_an_offline_run_is_refused_by_name(alembic):
    alembic.add_the_documented_revision()

    with pytest.raises(TypeError, match="--sql"):
        alembic.upgrade(sql=True)


def test_an_autogenerated_revision_fails_and_changes_nothing(alembic, database_url):
    before = stored.everything(database_url)
    alembic.write(str, autogenerate=True)

    with pytest.raises(sa.exc.DBAPIError, match="to_key"):
        alembic.upgrade()

    assert stored.everything(database_url) == before


def test_columns_that_were_forced_in_without_their_cases_are_refused(alembic, books, gate):
    default = "nullable=False, server_default='0'"
    alembic.write(lambda text: text.replace("nullable=False", default), autogenerate=True)
    alembic.upgrade()

    for call in (gate.sweep, books.store.create_tables):
        with pytest.raises(RuntimeError, match="its cases were never upgraded"):
            call()


def test_new_tables_from_autogenerate_wait_for_their_version(alembic, gate, database_url):
    drop_tables(database_url)
    alembic.write(str, autogenerate=True)
    alembic.upgrade()
    with pytest.raises(RuntimeError, match=r"has no version.*upgrade_tables"):
        gate.handle(deposit())

    alembic.add_the_documented_revision()
    alembic.upgrade()

    assert standing(gate.handle(deposit())) == "CREDITED NONE None"
