"""A ledger's own tables, as the gate's callbacks write them. They have no unique constraint."""

import threading
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from foreshock.gate.sqlalchemy import SQLAlchemyStore

SQLITE_TIMEOUT = 120  # Seconds for a writer's turn. A slow machine needs more than the usual 5.


class Books:
    """What the suite needs of a store. A subclass sets `store`, and runs SQL in its own way."""

    store = None
    is_postgres = False

    def execute(self, db, sql, values=()):
        """Run a statement, with `%s` for each value, on a callback's `db`. Return any rows."""
        raise NotImplementedError

    def start(self, db, sql):
        """Run a statement on a callback's `db`, and return its result unread."""
        raise NotImplementedError

    def query(self, sql):
        """Run and commit a statement outside the gate, and return any rows as tuples."""
        raise NotImplementedError

    def driver(self, db):
        """Return the driver's own connection behind a callback's `db`."""
        raise NotImplementedError

    def close_connection(self, db):
        """Close a callback's `db`, as a careless callback might."""
        raise NotImplementedError

    def leave_thread(self):
        """Free whatever a thread of the test has opened."""

    def create(self):
        self.query("CREATE TABLE postings (ref TEXT, amount TEXT)")
        self.query("CREATE TABLE routings (ref TEXT, pool TEXT)")

    def create_notices(self):
        self.query("CREATE TABLE notices (ref TEXT, version INTEGER, state TEXT)")

    def notify(self, db, case):
        values = case.deposit.deposit_ref, case.version, str(case.state)
        self.execute(db, "INSERT INTO notices VALUES (%s, %s, %s)", values)

    def notices(self, ref):
        """List the state that each notice of a case announced."""
        sql = f"SELECT state FROM notices WHERE ref = '{ref}' ORDER BY version"
        return [state for (state,) in self.query(sql)]

    def credit(self, db, deposit):
        amount = None if deposit.amount is None else str(deposit.amount)
        self.execute(db, "INSERT INTO postings VALUES (%s, %s)", (deposit.deposit_ref, amount))

    def route(self, db, deposit, pool):
        self.execute(db, "INSERT INTO routings VALUES (%s, %s)", (deposit.deposit_ref, pool))

    def posted(self, db, deposit):
        sql = "SELECT amount FROM postings WHERE ref = %s "
        sql += "UNION ALL SELECT NULL FROM routings WHERE ref = %s"
        return [amount for (amount,) in self.execute(db, sql, [deposit.deposit_ref] * 2)]

    @property
    def callbacks(self):
        return {"credit": self.credit, "route": self.route, "posted": self.posted}

    @property
    def postings(self):
        return self.query("SELECT ref, amount FROM postings")

    @property
    def credited(self):
        return sorted(ref for ref, _ in self.postings)

    @property
    def routed(self):
        return self.query("SELECT ref, pool FROM routings")

    def at_once(self, *jobs):
        """Run each job on a thread, and return what it returned, or its ValueError."""
        start = threading.Barrier(len(jobs))

        def work(job):
            start.wait()
            try:
                return job()
            except ValueError as error:
                return error
            finally:
                self.leave_thread()

        with ThreadPoolExecutor(len(jobs)) as threads:
            return list(threads.map(work, jobs))

    def shorten_lock_timeout(self, limit):
        """Set PostgreSQL's limit on the open connection, and on those that are opened later."""
        ((database,),) = self.query("SELECT current_database()")
        self.query(f"ALTER DATABASE {database} SET lock_timeout = '{limit}'")
        self.query(f"SET lock_timeout = '{limit}'")

    def pass_time(self, seconds):
        """Make every case older, since the database's clock can't be moved."""
        times = ("received_at", "due_at", "screened_at", "failing_since", "reviewed_at")
        changes = ", ".join(f"{name} = {name} - {seconds}" for name in times)
        self.query(f"UPDATE foreshock_gate_cases SET {changes}")


class SQLAlchemyBooks(Books):
    def __init__(self, url, **options):
        if sa.make_url(url).get_backend_name() == "sqlite":
            options["connect_args"] = {"timeout": SQLITE_TIMEOUT} | options.get("connect_args", {})
        self.engine = sa.create_engine(url, **options)
        self.store = SQLAlchemyStore(self.engine)
        self.is_postgres = self.engine.dialect.name == "postgresql"
        if not self.is_postgres:
            sa.event.listen(self.engine, "connect", _set_up_sqlite)

    def create(self):
        self.store.create_tables()
        super().create()

    def execute(self, db, sql, values=()):
        sql = sql if self.is_postgres else sql.replace("%s", "?")
        result = db.exec_driver_sql(sql, tuple(values))
        return result.all() if result.returns_rows else []

    def start(self, db, sql):
        return db.exec_driver_sql(sql)

    def query(self, sql):
        with self.engine.begin() as db:
            result = db.exec_driver_sql(sql)
            return [tuple(row) for row in result] if result.returns_rows else []

    def driver(self, db):
        return db.connection.dbapi_connection

    def close_connection(self, db):
        db.close()

    def close(self):
        self.engine.dispose()


def _set_up_sqlite(connection, record):
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = OFF")  # No test here cuts the power.
