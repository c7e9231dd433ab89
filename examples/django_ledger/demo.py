"""Serve the review desk on loopback, with a sandbox and a case of every cause. Nothing is kept."""

import argparse
import contextlib
import logging
import os
import secrets
import signal
import tempfile
import threading
import time

import django
from django.core.management import call_command

from foreshock.testing import Sandbox


def add_reviewers() -> dict[str, str]:
    from django.contrib.auth.models import Group, Permission, User

    reviewers = Group.objects.create(name="Reviewers")
    reviewers.permissions.set(Permission.objects.filter(content_type__app_label="foreshock_gate"))
    reviewers.permissions.add(Permission.objects.get(codename="view_entry"))
    passwords = {name: secrets.token_hex(8) for name in ("alice", "bob")}
    for name, password in passwords.items():
        User.objects.create_user(name, password=password, is_staff=True).groups.add(reviewers)
    return passwords


def listen(port: int):
    from django.contrib.staticfiles.handlers import StaticFilesHandler
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application

    try:
        server = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError:
        server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    server.set_app(StaticFilesHandler(get_wsgi_application()))
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="if it is taken, any free one")
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as for Ctrl-C.

    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ledger.settings",
            DJANGO_SECRET_KEY=secrets.token_hex(32),
            LEDGER_DATABASE=os.path.join(folder, "ledger.db"),
            FORESHOCK_BASE_URL=sandbox.url,
            FORESHOCK_API_KEY=sandbox.api_key,
        )
        django.setup()
        from demo_cases import add_cases
        from ledger.gate import gate

        server = listen(port)
        for name in ("foreshock", "django.server"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # The desk shows every hold.
        call_command("migrate", verbosity=0)
        add_cases(gate, sandbox)
        passwords = add_reviewers()
        threading.Thread(target=server.serve_forever, daemon=True).start()

        print(f"The review desk is at http://127.0.0.1:{server.server_port}/\n")
        for name, password in passwords.items():
            print(f"  Log in as {name:<5} with the password {password}")
        print("\nA release takes both of them. Ctrl-C stops the demo.", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                gate.sweep()  # In production, this is `manage.py foreshock sweep --forever`.
                time.sleep(1)


if __name__ == "__main__":
    main()
