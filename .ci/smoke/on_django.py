"""In a new Django project: holds one deposit, and opens its page at the desk."""

import os
import uuid

from django.contrib.auth.models import User
from django.db import connections
from django.test import Client as Browser

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore


def credit(db, deposit):
    with connections[db].cursor() as cursor:
        row = [deposit.deposit_ref, str(deposit.amount)]
        cursor.execute("INSERT INTO entries VALUES (%s, %s)", row)


def posted(db, deposit):
    with connections[db].cursor() as cursor:
        cursor.execute("SELECT amount FROM entries WHERE ref = %s", [deposit.deposit_ref])
        return [amount for (amount,) in cursor.fetchall()]


client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
gate = Gate(client, DjangoStore(), credit=credit, route=None, posted=posted)


def check():
    with connections["default"].cursor() as cursor:
        cursor.execute("CREATE TABLE entries (ref TEXT, amount TEXT)")
    deposit = Deposit(f"dep_{uuid.uuid4()}", amount="2.5", from_address="0xsender")
    assert gate.handle(deposit).state == "CREDITED"
    assert gate.handle(Deposit("risk_hold:3")).next_step == "REVIEW"
    browser = Browser(SERVER_NAME="localhost")
    browser.force_login(User.objects.create_superuser("reviewer"))
    assert "risk_hold:3" in browser.get("/admin/foreshock_gate/case/").text
