"""How long the review desk's queue takes at a million cases, on SQLite and PostgreSQL.

python -m benchmarks.desk [--cases N] [--held N]

Each figure is the median of three whole requests, from the session's lookup to the rendered page.
"""

import argparse
import os
import statistics
import tempfile
import time

import django
import django.test
from django.conf import settings
from django.core.management import call_command
from django.db import connections

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore
from tests.gate.django.books import database_settings
from tests.support.postgres import scratch_database

PAGES = {
    "The queue": "",
    "Its 100th page": "page=100",
    "One next step": "next_step=REVIEW",
    "One cause": "cause=SERVER_ERROR",
    "A cause that none has": "cause=TLS",
    "Held cases": "state=HELD",
    "All cases": "state=ANY",
    "A state that none has": "state=VOID",
    "Search for a ref": "q=dep_000000123456",
    "Search that finds nothing": "q=0xfeedc0de",
    "Search among the waiting": "q=dep_&state=WAITING",
}

# The held cases are spread evenly. A fifth are reviews, and the rest are from an outage.
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {cases})
INSERT INTO foreshock_gate_cases (
    deposit_ref, request, tx_key, transfer_index, received_at, version, claim, state, next_step,
    cause, due_at, round, rescreened_round, risk_level, coverage_degraded, ever_rejected, approvals
)
SELECT
    ref, '{before}' || ref || '{after}', ref || '{padding}', 0, {now} - {cases} + n, 1, 2,
    CASE WHEN kind IS NULL THEN 'CREDITED' ELSE 'HELD' END,
    CASE WHEN kind < 4 THEN 'REVIEW' WHEN kind >= 4 THEN 'RETRY' END,
    CASE WHEN kind < 4 THEN 'RISK' WHEN kind < 6 THEN 'SERVER_ERROR'
         WHEN kind >= 6 THEN 'BACKING_OFF' END,
    CASE WHEN kind >= 4 THEN {now} + n % 60 END, 0, 0,
    CASE WHEN kind = 0 THEN 'high' WHEN kind < 3 THEN 'medium'
         WHEN kind = 3 OR kind IS NULL THEN 'low' END,
    false, false, '[]'
FROM (
    SELECT n, 'dep_' || substr(CAST(1000000000000 + n AS text), 2) AS ref,
           CASE WHEN n % {every} = 0 THEN n / {every} % 20 END AS kind
    FROM numbers
) AS made
"""
DEPOSIT = Deposit(
    "REF",
    network="ethereum",
    asset="USDC",
    amount="7351.25",
    tx_hash="0x" + "ab" * 32,
    transfer_index=0,
    from_address="0x" + "cd" * 20,
    to_address="0x" + "ef" * 20,
    customer_ref="cus_1234",
)

gate: Gate  # What FORESHOCK_GATE names.


def fill(alias: str, cases: int, held: int) -> None:
    from foreshock.gate.django.models import Case

    before, after = DEPOSIT.to_json().split("REF")
    values = {"before": before, "after": after, "padding": "0" * 48, "now": time.time()}
    connection = connections[alias]
    with connection.schema_editor() as editor:
        for index in Case._meta.indexes:  # Building them afterwards is much quicker.
            editor.remove_index(Case, index)
        editor.execute(FILL.format(cases=cases, every=cases // held, **values), None)
        for index in Case._meta.indexes:
            editor.add_index(Case, index)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have.


def measure(alias: str, browser: django.test.Client) -> dict[str, float]:
    def once(query: str) -> float:
        began = time.perf_counter()
        response = browser.get(f"/admin/foreshock_gate/case/?{query}")
        assert response.status_code == 200
        return time.perf_counter() - began

    global gate
    with Client("http://127.0.0.1", "unused") as client:
        gate = Gate(client, DjangoStore(alias), credit=lambda db, deposit: None)
        return {name: statistics.median(map(once, [query] * 3)) for name, query in PAGES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--held", type=int, default=20_000, help="a divisor of --cases")
    arguments = parser.parse_args()

    os.environ["DJANGO_SECRET_KEY"] = "for a benchmark"
    from examples.django_ledger.ledger import settings as example

    with tempfile.TemporaryDirectory() as folder, scratch_database() as url:
        urls = {"default": f"sqlite:///{folder}/desk.db", "postgres": url}
        settings.configure(
            **{name: value for name, value in vars(example).items() if name.isupper()}
            | {
                "DATABASES": {alias: database_settings(url) for alias, url in urls.items()},
                "INSTALLED_APPS": [app for app in example.INSTALLED_APPS if app != "ledger"],
                "ROOT_URLCONF": "examples.django_ledger.ledger.urls",
                "FORESHOCK_GATE": f"{__name__}.gate",
            }
        )
        django.setup()
        from django.contrib.auth.models import User

        for alias in urls:
            call_command("migrate", database=alias, verbosity=0)
        browser = django.test.Client(SERVER_NAME="localhost")
        browser.force_login(User.objects.create_superuser("reviewer"))
        results = []
        for alias in urls:
            fill(alias, arguments.cases, arguments.held)
            results.append(measure(alias, browser))
        connections.close_all()

    print(f"{arguments.cases:,} cases, {arguments.held:,} of them held\n")
    print("| Page | SQLite | PostgreSQL |\n|---|---:|---:|")
    for name in PAGES:
        print(
            f"| {name} | " + " | ".join(f"{1000 * each[name]:,.0f} ms" for each in results) + " |"
        )


if __name__ == "__main__":
    main()
