"""The README's snippet, run as it is written, on the plain example's database methods."""

import ast
import inspect
import textwrap

import pytest

import foreshock
from examples.plain import Ledger
from tests.support.docs import blocks

(SNIPPET,) = blocks("README.md", "python")


class ReadmeLedger(Ledger):
    """Its `handle`, which a sweep also calls, is the README's."""

    def __init__(self, drill, path, gaps):
        super().__init__(None, path)
        names = {
            "base_url": drill.url,
            "api_key": drill.api_key,
            "ledger": self,
            "report_coverage_gap": lambda deposit, decision: gaps.append(deposit),
        }

        def client(base_url, api_key, **options):  # Only the drill's client can play a crash.
            return drill.client(base_url=base_url, api_key=api_key, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(foreshock, "Client", client)
            exec(SNIPPET, names)
        self.client = names["client"]
        self.handle = names["handle"]

    def amounts(self, table, deposit):
        with self.transaction() as db:
            rows = db.execute(f"SELECT amount FROM {table} WHERE ref = ?", (deposit.deposit_ref,))
            return [amount for (amount,) in rows]

    def redrive(self):
        with self.transaction() as db:
            db.execute("UPDATE deposits SET due_at = 0 WHERE due_at IS NOT NULL")
        self.sweep()


def test_the_snippet_passes_the_drill_with_every_hook(foreshock_drill, tmp_path):
    def restart():
        nonlocal ledger
        ledger = ReadmeLedger(foreshock_drill, ledger.path, gaps)

    gaps = []
    ledger = ReadmeLedger(foreshock_drill, tmp_path / "ledger.db", gaps)
    foreshock_drill.run(
        handle=lambda deposit: ledger.handle(deposit),
        credits=lambda deposit: len(ledger.amounts("credits", deposit)),
        redrive=lambda deposit: ledger.redrive(),
        blind_spots=lambda deposit: deposit in gaps,
        rejected=lambda deposit: ledger.amounts("rejections", deposit),
        amount=lambda deposit: ledger.amounts("credits", deposit)[0],
        sweep=lambda: ledger.sweep(),
        restart=restart,
    )


def test_the_snippet_has_the_statements_of_the_plain_example():
    example = textwrap.dedent(inspect.getsource(Ledger.handle))
    example = example.replace("self.client", "client").replace("self.", "ledger.")
    _docstring, *expected = ast.parse(example).body[0].body

    shown = ast.parse(SNIPPET).body[-1].body

    assert list(map(ast.unparse, shown)) == list(map(ast.unparse, expected))
