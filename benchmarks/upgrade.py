"""How long the upgrade from 0.2.0 locks the cases, and how much memory it takes."""

import argparse
import hashlib
import json
import resource
import sys
import tempfile
import time
from collections.abc import Iterator

import sqlalchemy as sa

from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate import stored
from tests.support.postgres import scratch_database

COLUMNS = "received_at, version, claim, state, next_step, cause, basis, due_at, round, asked_at, "
COLUMNS += "rescreened_round, coverage_degraded, ever_rejected, approvals"
COPY_CASE = f"""
    INSERT INTO foreshock_gate_cases (deposit_ref, request, tx_key, transfer_index, {COLUMNS})
    SELECT ref, copies.request, copies.tx_key, place, {COLUMNS}
    FROM copies JOIN foreshock_gate_cases ON deposit_ref = original"""
COPY_EVENTS = """
    INSERT INTO foreshock_gate_events (deposit_ref, at, kind, record)
    SELECT ref, at, kind, record FROM copies JOIN foreshock_gate_events ON deposit_ref = original
    WHERE original <> 'credited'"""  # The upgrade reads no event of a finished case.
ORIGINALS = ["approved", "outage", *["credited"] * 98]


def copies(start: int, stop: int) -> Iterator[dict[str, object]]:
    """Of each 100 cases, one is a review and one is due. Two transfers share each hash."""
    for number in range(start, stop):
        tx_hash = hashlib.sha256(str(number // 2).encode()).hexdigest()
        request = {
            "amount": f"{number}.25",
            "asset": "USDC",
            "customer_ref": f"cus_{number % 50_021}",
            "deposit_ref": f"copy-{number}",
            "from_address": f"0x{tx_hash[:40]}",
            "network": "ethereum",
            "to_address": f"0x{number % 50_021:040x}",
            "transfer_index": number % 2,
            "tx_hash": f"0x{tx_hash}",
        }
        yield {
            "ref": request["deposit_ref"],
            "request": json.dumps(request, separators=(",", ":")),
            "tx_key": hashlib.sha256(tx_hash.encode()).hexdigest(),
            "place": number % 2,
            "original": ORIGINALS[number % 100],
        }


def measure(url: str, cases: int) -> None:
    stored.load(url, stored.dump_for(url, "v1"))
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as db:
        columns = "ref TEXT, request TEXT, tx_key TEXT, place BIGINT, original TEXT"
        db.exec_driver_sql(f"CREATE TEMPORARY TABLE copies ({columns})")
        insert = sa.text("INSERT INTO copies VALUES (:ref, :request, :tx_key, :place, :original)")
        for start in range(0, cases, 1000):
            db.execute(insert, list(copies(start, min(start + 1000, cases))))
        db.exec_driver_sql(COPY_CASE)
        db.exec_driver_sql(COPY_EVENTS)

    began = time.monotonic()
    cpu = time.process_time()
    SQLAlchemyStore(engine).create_tables()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{engine.dialect.name}: {cases:,} cases in {time.monotonic() - began:.0f} s, with "
        f"{time.process_time() - cpu:.0f} s of our own CPU, in {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    cases = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as home:
        measure(f"sqlite:///{home}/old.db", cases)
    with scratch_database() as url:
        measure(url, cases)


if __name__ == "__main__":
    main()
