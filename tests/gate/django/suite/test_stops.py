from functools import partial

from django.db import transaction

from tests.gate.service import ANN
from tests.gate.suite.test_callers import DriverError
from tests.gate.suite.test_stops import *  # noqa: F403


def test_a_failed_try_leaves_neither_its_hook_nor_its_mark_for_rollback(
    make_gate, deliver, books, writes
):
    def on_change(db, case):
        tries.append(len(writes))
        transaction.on_commit(partial(hooks.append, len(tries)), using=db)
        with transaction.atomic(db, savepoint=False):  # As in a model's save().
            books.notify(db, case)
            if len(tries) == 1:
                raise DriverError("55P03")

    tries, hooks = [], []
    deliver(503)

    make_gate(on_change=on_change).void("a", **ANN)

    assert (tries, hooks, books.notices("a")) == ([len(writes)] * 2, [2], ["VOID"])
