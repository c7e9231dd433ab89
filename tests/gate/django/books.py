"""The suite's books, on a Django database."""

from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from django.core.management import call_command
from django.db import connections

from foreshock.gate.django import DjangoStore
from tests.gate.books import SQLITE_TIMEOUT, Books


def database_settings(url):
    """Turn one of the tests' SQLAlchemy URLs into an entry of DATABASES."""
    parts = urlsplit(url)
    if parts.scheme == "sqlite":
        options = {"timeout": SQLITE_TIMEOUT, "init_command": "PRAGMA synchronous = OFF"}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": parts.path[1:], "OPTIONS": options}
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": parts.path[1:],
        "USER": parts.username,
        "PASSWORD": unquote(parts.password or ""),
        "HOST": parts.hostname,
        "PORT": parts.port,
    }


class DjangoBooks(Books):
    def __init__(self, alias="default"):
        self.store = DjangoStore(using=alias)
        self.is_postgres = connections[alias].vendor == "postgresql"

    def migrate(self):
        call_command("migrate", database=self.store.using, run_syncdb=True, verbosity=0)

    def execute(self, db, sql, values=()):
        with connections[db].cursor() as cursor:
            cursor.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else []

    def start(self, db, sql):
        cursor = connections[db].cursor()
        cursor.execute(sql)
        return cursor

    def query(self, sql):
        return self.execute(self.store.using, sql)

    def driver(self, db):
        return connections[db].connection

    def close_connection(self, db):
        connections[db].close()

    def leave_thread(self):
        connections.close_all()


@contextmanager
def books_at(url, alias="other"):
    """Yield the books of a database that the settings don't have."""
    named = connections.configure_settings({"default": database_settings(url)})
    connections.settings[alias] = named["default"]
    try:
        yield DjangoBooks(alias)
    finally:
        connections[alias].close()
        del connections[alias], connections.settings[alias]
