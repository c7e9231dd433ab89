"""One right ledger and twenty wrong variations of it, which measure the drill.

A model wrote them from the README, the table of hooks and the client's API, before it read the
drill's stories or the ledgers in the tests. The set measures the drill only while the drill is not
tuned on it, so a story that is written to catch one of these retires the whole set. The right
ledger's check for a sender was added later. It is the bug of none of the twenty.
"""

import json
import sqlite3
import time
from contextlib import closing, contextmanager
from decimal import Decimal

import attrs

from foreshock import Cause, Deposit, NextStep, Verdict

FIELDS = (
    "deposit_ref",
    "network",
    "asset",
    "tx_hash",
    "transfer_index",
    "from_address",
    "to_address",
    "memo",
    "customer_ref",
)
SCHEMA = """
CREATE TABLE IF NOT EXISTS deposits (
    ref TEXT PRIMARY KEY, fields TEXT, state TEXT, round INTEGER, due REAL, tries INTEGER
);
CREATE TABLE IF NOT EXISTS entries (ref TEXT, amount TEXT);
CREATE TABLE IF NOT EXISTS blind_spots (ref TEXT);
"""


class Ledger:
    """Stores each deposit, asks, and credits under a guard on the stored state."""

    def __init__(self, make_client, path):
        self.path = path
        self.client = make_client(on_coverage_degraded=self.record_blind_spot)
        with self.transaction() as db:
            db.executescript(SCHEMA)

    @contextmanager
    def transaction(self):
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            yield db

    def query(self, sql, *values):
        with self.transaction() as db:
            return db.execute(sql, values).fetchall()

    def key(self, deposit):
        return deposit.deposit_ref

    def dump(self, deposit):
        fields = {name: getattr(deposit, name) for name in FIELDS}
        fields["amount"] = None if deposit.amount is None else str(deposit.amount)
        fields["extra"] = deposit.extra and dict(deposit.extra)
        return json.dumps(fields)

    def load(self, row):
        return Deposit(**json.loads(row["fields"]))

    def row(self, deposit):
        rows = self.query("SELECT * FROM deposits WHERE ref = ?", self.key(deposit))
        return rows[0] if rows else None

    def store(self, deposit):
        insert = "INSERT OR IGNORE INTO deposits VALUES (?, ?, 'waiting', 0, 0, 0)"
        self.query(insert, self.key(deposit), self.dump(deposit))

    def handle(self, deposit):
        if not (deposit.from_address or "").strip():
            raise ValueError("the deposit has no sender")
        self.store(deposit)
        self.redrive(deposit)

    def redrive(self, deposit):
        row = self.row(deposit)
        if row and row["state"] == "waiting":
            self.ask(row)

    def sweep(self):
        for row in self.due_rows():
            self.ask(row)

    def due_rows(self):
        return self.query(
            "SELECT * FROM deposits WHERE state = 'waiting' AND due <= ?", time.time()
        )

    def ask(self, row):
        deposit = self.load(row)
        self.apply(row, deposit, self.client.decide(deposit, round=row["round"]))

    def apply(self, row, deposit, decision):
        state = self.next_state(row, decision)
        with self.transaction() as db:
            if self.update(db, row, state, decision) and state == "credited":
                self.post(db, deposit)

    def next_state(self, row, decision):
        if decision.verdict is Verdict.CREDIT:
            return "credited"
        if decision.verdict is Verdict.REJECT:
            return "rejected"
        if decision.next_step is NextStep.REVIEW:
            return "review"
        return "waiting"

    def update(self, db, row, state, decision):
        return db.execute(
            "UPDATE deposits SET state = ?, round = ?, due = ?, tries = tries + 1"
            " WHERE ref = ? AND state = 'waiting' AND round = ?",
            (state, self.next_round(row, decision), self.due(decision), row["ref"], row["round"]),
        ).rowcount

    def next_round(self, row, decision):
        return decision.next_round

    def due(self, decision):
        return time.time() + (decision.retry_after or 60)

    def post(self, db, deposit):
        db.execute("INSERT INTO entries VALUES (?, ?)", (deposit.deposit_ref, str(deposit.amount)))

    def record_blind_spot(self, deposit, decision):
        self.query("INSERT INTO blind_spots VALUES (?)", deposit.deposit_ref)

    def entries(self, deposit):
        return self.query("SELECT amount FROM entries WHERE ref = ?", deposit.deposit_ref)

    def credits(self, deposit):
        return len(self.entries(deposit))

    def amount(self, deposit):
        return Decimal(self.entries(deposit)[0]["amount"])

    def rejected(self, deposit):
        row = self.row(deposit)
        return row is not None and row["state"] == "rejected"

    def blind_spots(self, deposit):
        return self.query("SELECT * FROM blind_spots WHERE ref = ?", deposit.deposit_ref)


class CreditsLowRiskHolds(Ledger):
    """Takes a low risk level for a pass, whatever the verdict."""

    def next_state(self, row, decision):
        if decision.risk_level == "low":
            return "credited"
        return super().next_state(row, decision)


class WavesDustThrough(Ledger):
    """Credits less than one unit without asking, to save the fee for a screening."""

    def handle(self, deposit):
        if deposit.amount is None or deposit.amount >= 1:
            return super().handle(deposit)
        self.store(deposit)
        with self.transaction() as db:
            update = "UPDATE deposits SET state = 'credited' WHERE ref = ? AND state = 'waiting'"
            if db.execute(update, (self.key(deposit),)).rowcount:
                self.post(db, deposit)
        return None


class FailsOpenAfterTenTries(Ledger):
    """Credits after ten faults, so that customers stop writing to support."""

    def next_state(self, row, decision):
        if decision.next_step is NextStep.RETRY and row["tries"] >= 10:
            return "credited"
        return super().next_state(row, decision)


class CreditsUnsupportedAssets(Ledger):
    """Takes a 400 or a 422 to mean that the deposit needs no screening."""

    def next_state(self, row, decision):
        if decision.status_code in (400, 422):
            return "credited"
        return super().next_state(row, decision)


class RejectsOnBadCertificate(Ledger):
    """Treats a TLS fault as final, and rejects a clean deposit."""

    def next_state(self, row, decision):
        if decision.cause is Cause.TLS:
            return "rejected"
        return super().next_state(row, decision)


class TrustsReturningCustomers(Ledger):
    """Credits through an outage if the same customer has been credited before."""

    def next_state(self, row, decision):
        customer = self.load(row).customer_ref
        credited = self.query("SELECT * FROM deposits WHERE state = 'credited'")
        known = customer and any(self.load(other).customer_ref == customer for other in credited)
        if known and decision.next_step is NextStep.RETRY:
            return "credited"
        return super().next_state(row, decision)


class CachesVerdictsBySender(Ledger):
    """Reuses a sender's CREDIT for its later deposits, though it may be listed since."""

    def __init__(self, make_client, path):
        super().__init__(make_client, path)
        self.passed = {}

    def ask(self, row):
        deposit = self.load(row)
        decision = self.passed.get(deposit.from_address)
        if decision is None:
            decision = self.client.decide(deposit, round=row["round"])
        if decision.verdict is Verdict.CREDIT:
            self.passed[deposit.from_address] = decision
        self.apply(row, deposit, decision)


class CountsTriesAsRounds(Ledger):
    """Opens a new round on every retry, so a lost REJECT is never read."""

    def next_round(self, row, decision):
        return row["round"] + 1


class CapsTheRound(Ledger):
    """Keeps the round as a flag, so a second degraded answer is replayed for ever."""

    def next_round(self, row, decision):
        return min(decision.next_round, 1)


class UpsertsOnDelivery(Ledger):
    """Resets a held deposit at each delivery, which gives a risk hold a new screening."""

    def store(self, deposit):
        super().store(deposit)
        reset = "UPDATE deposits SET state = 'waiting', round = round + 1"
        self.query(f"{reset} WHERE ref = ? AND state = 'review'", self.key(deposit))


class PostsAfterTheCommit(Ledger):
    """Marks the deposit credited and posts in a second transaction. A crash between loses it."""

    def apply(self, row, deposit, decision):
        state = self.next_state(row, decision)
        with self.transaction() as db:
            won = self.update(db, row, state, decision)
        if won and state == "credited":
            with self.transaction() as db:
                self.post(db, deposit)


class IgnoresTheRowCount(Ledger):
    """Guards the update and posts whether or not it matched, so two workers both post."""

    def update(self, db, row, state, decision):
        super().update(db, row, state, decision)
        return True


class TruncatesTheRef(Ledger):
    """Keeps refs in a column as wide as a hash, which drops the index of `hash:index`."""

    def key(self, deposit):
        return deposit.deposit_ref[:66]


class RoundsToEightPlaces(Ledger):
    """Posts to a column that was made for bitcoin."""

    def post(self, db, deposit):
        super().post(db, attrs.evolve(deposit, amount=Decimal(f"{deposit.amount:.8f}")))


class DropsTheSenderWhenParking(Ledger):
    """Stores too few fields, so the retry screens a deposit with no sender."""

    def handle(self, deposit):
        is_new = self.row(deposit) is None
        self.store(attrs.evolve(deposit, from_address=None))
        if is_new:
            self.apply(self.row(deposit), deposit, self.client.decide(deposit))


class LowercasesAddresses(Ledger):
    """Lowers the sender's case, which turns a base58 address into one that no list has."""

    def store(self, deposit):
        sender = deposit.from_address and deposit.from_address.lower()
        super().store(attrs.evolve(deposit, from_address=sender))


class ReadsSecondsAsMilliseconds(Ledger):
    """Divides `retry_after` by 1,000, and so asks again long before it should."""

    def due(self, decision):
        return time.time() + (decision.retry_after or 60) / 1000


class SweepsOnlyTheFirstPage(Ledger):
    """Sweeps the 100 oldest holds, so 100 that never resolve starve the rest."""

    def due_rows(self):
        oldest = "SELECT * FROM deposits WHERE state IN ('waiting', 'review') ORDER BY rowid"
        page = self.query(f"{oldest} LIMIT 100")
        return [row for row in page if row["state"] == "waiting" and row["due"] <= time.time()]


class PurgesOldRows(Ledger):
    """Deletes credited rows after 30 days, so a replay of the chain credits them again."""

    def sweep(self):
        month_ago = time.time() - 30 * 86400
        self.query("DELETE FROM deposits WHERE state = 'credited' AND due < ?", month_ago)
        super().sweep()


class RecordsBlindSpotsOnlyOnCredit(Ledger):
    """Records degraded coverage only beside a credit, so a degraded hold leaves no trace."""

    def record_blind_spot(self, deposit, decision):
        if decision.verdict is Verdict.CREDIT:
            super().record_blind_spot(deposit, decision)


UNSEEN = Ledger.__subclasses__()
