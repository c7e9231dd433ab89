"""The whole integration. Call `gate.handle(deposit)` for each delivery."""

import os
from collections.abc import Iterable

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore

from .models import Entry


def credit(db: str, deposit: Deposit) -> None:
    if not (deposit.customer_ref or "").strip():
        raise ValueError("the deposit names no customer")  # The gate keeps the deposit held.
    post(db, deposit, f"customer:{deposit.customer_ref}")


def route(db: str, deposit: Deposit, pool: str | None) -> None:
    post(db, deposit, f"pool:{pool or 'quarantine'}")


def post(db: str, deposit: Deposit, account: str) -> None:
    Entry.objects.using(db).create(
        deposit_ref=deposit.deposit_ref,
        account=account,
        asset=deposit.asset,
        amount=f"{deposit.amount:f}",
    )


def posted(db: str, deposit: Deposit) -> Iterable[str]:
    entries = Entry.objects.using(db).filter(deposit_ref=deposit.deposit_ref)
    return entries.values_list("amount", flat=True)


client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
gate = Gate(
    client,
    DjangoStore(),
    credit=credit,
    route=route,
    posted=posted,
    pools=["quarantine", "returns"],
)
