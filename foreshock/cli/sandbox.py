"""`foreshock sandbox`: runs the stand-in service until it is stopped."""

import contextlib
import signal
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from .._errors import needs_extra
from ..testing.deny import read_addresses
from ..testing.matrix import MATRIX, Fault
from .common import printable, usage_errors

if TYPE_CHECKING:
    from ..testing import Received, Sandbox

# The key never changes, so a ledger's test settings still work after the sandbox restarts.
_API_KEY = "sandbox-key"


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option(
    "--deny",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="Reject each deposit that names one of these addresses. One address a line.",
)
@click.option("--latency", type=float, default=0, metavar="SECONDS", help="Delay each answer.")
def sandbox(port: int, deny: TextIO | None, latency: float) -> None:
    """Run a stand-in service for any language.

    It listens on 127.0.0.1 and answers CREDIT. To play a scenario for one deposit, start the
    deposit_ref with its name and a colon, as in unavailable:dep_1. To play it for all, post
    {"scenario": "unavailable"} to /sandbox/play with the key. Stop it with Ctrl-C.
    """
    with needs_extra("cli"):
        from ..testing.sandbox import Sandbox

    with usage_errors(deny="--deny", latency="--latency"):
        addresses = [] if deny is None else _read_deny_list(deny)
        stand_in = Sandbox(port, api_key=_API_KEY, on_request=_log, deny=addresses, latency=latency)
    stand_in._keep_no_requests()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        try:
            running = stack.enter_context(stand_in)
        except OSError as error:
            raise click.ClickException(f"Can't listen on port {port}: {error.strerror}.") from None
        ca_file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "ca.pem"
        ca_file.write_bytes(running.ca_pem)
        click.echo(_banner(running, ca_file))
        threading.Event().wait()
    click.echo("Stopped.")


def _read_deny_list(file: TextIO) -> list[str]:
    try:
        addresses = list(read_addresses(file))
    except UnicodeDecodeError:
        raise click.UsageError("--deny must be a text file in UTF-8.") from None
    if not addresses:
        raise click.UsageError("--deny lists no address.")
    return addresses


def _banner(running: "Sandbox", ca_file: Path) -> str:
    lines = [f"FORESHOCK_BASE_URL={running.url}", f"FORESHOCK_API_KEY={running.api_key}", ""]
    lines.append("Start a deposit_ref with one of these and a colon, as in reject:dep_1")
    lines += [f"  {s.name:24}{s.injected}" for s in MATRIX if not s.before_request]
    lines += ["", f'To play one for all, post {{"scenario": "NAME"}} to {running.url}/sandbox/play']
    lines += ["", f"These have a base URL of their own. For TLS, trust {ca_file}"]
    for scenario in MATRIX:
        if scenario.fault is Fault.DNS:
            lines.append(f"  {scenario.name:24}only in Python: it is injected in-process")
        elif scenario.before_request:
            lines.append(f"  {scenario.name:24}{running.url_for(scenario.name)}")
    return "\n".join([*lines, "", f"Listening on {running.url}. Press Ctrl-C to stop."])


def _log(request: "Received") -> None:
    words = [str(request.status), request.deposit_ref, request.scenario, request.verdict]
    words.append(request.detail)
    words.append("replayed" if request.replayed else None)
    click.echo(printable("  ".join(filter(None, words))))
