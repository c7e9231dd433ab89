"""A ledger for tests that run in other processes: `foreshock gate --app tests.gate.app:gate`."""

import os

from foreshock import Client
from foreshock.gate import Gate
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import TIMEOUT
from tests.support import KEY

books = SQLAlchemyBooks(os.environ["LEDGER_DATABASE"])
client = Client(os.environ["LEDGER_SERVICE"], KEY, timeout=TIMEOUT, max_attempts=1)
gate = Gate(client, books.store, **books.callbacks)
