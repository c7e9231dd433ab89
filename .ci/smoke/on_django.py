"""In a new Django project: holds one deposit, and opens its page at the desk."""

import os

from django.contrib.auth.models import User
from django.test import Client as Browser

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore

client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
gate = Gate(client, DjangoStore(), credit=lambda db, deposit: None)


def check():
    assert gate.handle(Deposit("dep_3")).state == "CREDITED"
    assert gate.handle(Deposit("risk_hold:3")).next_step == "REVIEW"
    browser = Browser(SERVER_NAME="localhost")
    browser.force_login(User.objects.create_superuser("reviewer"))
    assert "risk_hold:3" in browser.get("/admin/foreshock_gate/case/").text
