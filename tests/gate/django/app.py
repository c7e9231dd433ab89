"""A `manage.py` for other processes. Its project has no admin, no users and no time zones."""

import os

import django
from django.conf import settings
from django.core.management import execute_from_command_line

from foreshock import Client
from foreshock.gate import Gate
from tests.gate.django.books import DjangoBooks, database_settings
from tests.gate.service import TIMEOUT
from tests.support import KEY

settings.configure(
    DATABASES={"default": database_settings(os.environ["LEDGER_DATABASE"])},
    INSTALLED_APPS=["foreshock.gate.django"],
    FORESHOCK_GATE=f"{__name__}.gate",
    USE_TZ=False,
)
django.setup()

books = DjangoBooks()
client = Client(os.environ["LEDGER_SERVICE"], KEY, timeout=TIMEOUT, max_attempts=1)
gate = Gate(client, books.store, **books.callbacks)

if __name__ == "__main__":
    execute_from_command_line()
