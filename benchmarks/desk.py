"""At a million cases on Django: the migration from 0.2.0, `Gate.find` and the review desk.

python -m benchmarks.desk [--cases N] [--held N] [--plans]

It fills 0.2.0's tables with one decision for each case, and migrates them once. Each other figure
is the median of three runs. A page is a whole request, from the session's lookup to the HTML.
"""

import argparse
import functools
import hashlib
import itertools
import json
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import django
import django.test
from django.conf import settings
from django.core.management import call_command
from django.db import connections

from foreshock import Deposit
from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore
from foreshock.testing import Sandbox
from tests.gate.django.books import database_settings
from tests.support.postgres import scratch_database

QUEUE = "/admin/foreshock_gate/case/"

# In each text, SQL puts a case's own digits in place of these.
DEPOSIT = Deposit(
    "dep_@number@",
    network="ethereum",
    asset="USDC",
    amount="7351.25",
    tx_hash="0x" + "ab" * 26 + "@number@",
    transfer_index=0,
    from_address="0x" + "cd" * 14 + "@sender@",
    to_address="0x" + "ef" * 14 + "@customer@",
    customer_ref="cus_@customer@",
)

# The held cases are spread evenly. A fifth are reviews, and the rest are from an outage. Each
# customer has 20 deposits, and a tenth of all come from one sender, as from an exchange.
NUMBERS = """
WITH RECURSIVE counting(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counting WHERE n < {cases}),
numbers AS (
    SELECT n,
        substr(CAST(1000000000000 + n AS text), 2) AS number,
        substr(CAST(1000000000000 + n % ({cases} / 20) AS text), 2) AS customer,
        substr(CAST(1000000000000 + CASE WHEN n % 10 = 3 THEN 0 ELSE n END AS text), 2) AS sender,
        CASE WHEN n % {every} = 0 THEN n / {every} % 20 END AS kind
    FROM counting
)
"""
CASES = """
INSERT INTO foreshock_gate_cases (
    deposit_ref, request, tx_key, transfer_index, received_at, version, claim, state, next_step,
    cause, basis, asked_at, due_at, round, rescreened_round, risk_level, coverage_degraded,
    ever_rejected, approvals
)
SELECT
    {ref}, {request}, {tx_key}, 0, {start} + n, 1, 2,
    CASE WHEN kind IS NULL THEN 'CREDITED' ELSE 'HELD' END,
    CASE WHEN kind < 4 THEN 'REVIEW' WHEN kind >= 4 THEN 'RETRY' END,
    CASE WHEN kind < 4 THEN 'RISK' WHEN kind < 6 THEN 'SERVER_ERROR'
         WHEN kind >= 6 THEN 'BACKING_OFF' END,
    CASE WHEN kind < 4 THEN 'SCREENED' END, {start} + n,
    CASE WHEN kind >= 4 THEN {now} + n % 60 END, 0, 0,
    CASE WHEN kind = 0 THEN 'high' WHEN kind < 3 THEN 'medium'
         WHEN kind = 3 OR kind IS NULL THEN 'low' END,
    false, false, '[]'
FROM numbers
"""
EVENTS = """
INSERT INTO foreshock_gate_events (deposit_ref, at, kind, record)
SELECT {ref}, {start} + n, 'decision',
    CASE WHEN kind IS NULL THEN {credit} WHEN kind < 4 THEN {risk_hold} ELSE {unavailable} END
FROM numbers
"""

gate: Gate  # What FORESHOCK_GATE names.


def as_sql(text: str) -> str:
    sql = "'" + text.replace("'", "''") + "'"
    for column in ("number", "customer", "sender"):
        sql = sql.replace(f"@{column}@", f"' || {column} || '")
    return sql


def value_of(text: str, number: int) -> str:
    before, _, after = text.split("@")
    return f"{before}{number:012}{after}"


def decisions() -> dict[str, str]:
    """Get a real audit record of each kind."""
    records = {}
    for scenario in ("credit", "risk_hold", "unavailable"):
        with Sandbox() as sandbox:
            sandbox.play(scenario)
            record = sandbox.client(max_attempts=1).decide(DEPOSIT).to_dict()
            records[scenario] = as_sql(json.dumps(record))
    return records


def fill(alias: str, cases: int, held: int) -> None:
    connection = connections[alias]
    digits = as_sql(DEPOSIT.tx_hash.removeprefix("0x"))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            tx_key = f"encode(sha256(convert_to({digits}, 'UTF8')), 'hex')"
        else:
            tx_key = f"hex_digest({digits})"
            connection.connection.create_function(
                "hex_digest", 1, lambda text: hashlib.sha256(text.encode()).hexdigest()
            )
        now = time.time()
        values = {
            "cases": cases,
            "every": cases // held,
            "now": now,
            "start": now - cases,
            "ref": as_sql(DEPOSIT.deposit_ref),
            "request": as_sql(DEPOSIT.to_json()),
            "tx_key": tx_key,
        }
        for insert in (CASES, EVENTS):
            cursor.execute((NUMBERS + insert).format(**values, **decisions()))


def tidy(alias: str) -> None:
    if connections[alias].vendor == "postgresql":
        with connections[alias].cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have.


def finds() -> dict[str, Callable[[], object]]:
    def find(expected: int, **query: str) -> None:
        first_page = list(itertools.islice(gate.find(**query), 50))
        assert len(first_page) == expected, (query, len(first_page))

    tx_hash = value_of(DEPOSIT.tx_hash, 123)
    customer = value_of(DEPOSIT.customer_ref, 123)
    exchange = value_of(DEPOSIT.from_address, 0)
    return {
        "`find`, a hash": lambda: find(1, tx_hash=tx_hash),
        "`find`, a customer's 20": lambda: find(20, customer_ref=customer),
        "`find`, the first 50 of a busy sender": lambda: find(50, from_address=exchange),
        "`find`, that sender and a hash": lambda: find(1, from_address=exchange, tx_hash=tx_hash),
        "`find`, nothing": lambda: find(0, customer_ref="nobody"),
    }


def pages(browser: django.test.Client, cases: int) -> dict[str, Callable[[], object]]:
    def load(address: str, has_rows: bool) -> None:
        response = browser.get(QUEUE + address)
        assert response.status_code == 200, address
        assert ('class="desk-ref"' in response.text) == has_rows, address

    with_rows = {
        "The queue": "",
        "A late page": f"?after=5-{cases // 2}",
        "One next step": "?next_step=REVIEW",
        "One cause": "?cause=SERVER_ERROR",
        "One risk level": "?next_step=REVIEW&risk=high",
        "Held cases": "?state=HELD",
        "All cases": "?state=ANY",
        "Search for a ref": f"?q={value_of(DEPOSIT.deposit_ref, 123)}",
        "Search for a hash": f"?q={value_of(DEPOSIT.tx_hash, 123)}",
        "Search for a customer": f"?q={value_of(DEPOSIT.customer_ref, 123)}",
        "Search for a busy sender": f"?q={value_of(DEPOSIT.from_address, 0)}",
        "Search inside refs, among the waiting": "?q=dep_&state=WAITING",
    }
    without = {
        "Search that finds nothing": "?q=0xfeedc0de",
        "A cause that none has": "?cause=TLS",
        "A risk level that none has": "?next_step=REVIEW&risk=unrated",
        "A state that none has": "?state=VOID",
        "A case": "123/",
    }
    return {
        name: functools.partial(load, address, name in with_rows)
        for name, address in (with_rows | without).items()
    }


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def print_plans(alias: str, name: str, work: Callable[[], object]) -> None:
    def keep(execute, sql, parameters, many, context):
        if "foreshock_gate_cases" in sql:
            statements.append((sql, parameters))
        return execute(sql, parameters, many, context)

    connection = connections[alias]
    statements: list[tuple[str, object]] = []
    with connection.execute_wrapper(keep):
        work()
    print(f"{connection.display_name}: {name}")
    with connection.cursor() as cursor:
        for sql, parameters in statements:
            cursor.execute(f"{connection.ops.explain_query_prefix()} {sql}", parameters)
            print(*(f"    {row[-1]}" for row in cursor.fetchall()), sep="\n")


def measure(alias: str, browser: django.test.Client, options: argparse.Namespace) -> dict[str, str]:
    migrate = functools.partial(call_command, "migrate", database=alias, verbosity=0)
    migrate("foreshock_gate", "0001")
    fill(alias, options.cases, options.held)
    tidy(alias)
    figures = {"The migration": f"{seconds(lambda: migrate('foreshock_gate')):,.0f} s"}
    tidy(alias)

    global gate
    with Sandbox() as sandbox:
        unused = {"credit": lambda db, deposit: None, "posted": lambda db, deposit: []}
        gate = Gate(sandbox.client(), DjangoStore(alias), route=None, **unused)
        for name, work in (finds() | pages(browser, options.cases)).items():
            median = statistics.median(seconds(work) for _ in range(3))
            figures[name] = f"{1000 * median:,.0f} ms"
            if options.plans:
                print_plans(alias, name, work)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000, help="a multiple of 10,000")
    parser.add_argument("--held", type=int, default=20_000, help="a divisor of --cases")
    parser.add_argument("--plans", action="store_true", help="also print each query's plan")
    options = parser.parse_args()

    logging.getLogger("foreshock").setLevel(logging.CRITICAL)  # The holds are made on purpose.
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

        for app in ("auth", "admin", "sessions"):
            call_command("migrate", app, verbosity=0)
        browser = django.test.Client(SERVER_NAME="localhost")
        browser.force_login(User.objects.create_superuser("reviewer"))
        on_sqlite, on_postgres = (measure(alias, browser, options) for alias in urls)
        connections.close_all()

    print(f"{options.cases:,} cases, {options.held:,} of them held\n")
    print("| Measure | SQLite | PostgreSQL |\n|---|---:|---:|")
    for name, figure in on_sqlite.items():
        print(f"| {name} | {figure} | {on_postgres[name]} |")


if __name__ == "__main__":
    main()
