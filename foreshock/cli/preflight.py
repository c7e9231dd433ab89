"""`foreshock preflight`"""

import json
import sys
from collections import Counter
from contextlib import ExitStack
from typing import NoReturn, TextIO

import attrs
import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from .._client import Client
from ..preflight.report import (
    ACCEPTABLE,
    FOR_THE_VENDOR,
    MUSTS,
    NOTES,
    Finding,
    Report,
    Status,
    listed,
)
from ..preflight.run import Preflight
from ..preflight.samples import Sample
from .common import console, printable, silence_sdk_logs, usage_errors
from .deposit_file import DEPOSIT_FILE, BadLine, NotJsonLines, read_deposits
from .settings import SERVICE_HELP, client_from_environment, optional_setting, setting

# Each deposit costs a screening, so a whole export given by mistake must not be sent.
MAX_DEPOSITS = 500
REHEARSAL_EXIT_CODE = 3  # click uses 2 for a usage error.

_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.NO_EVIDENCE: "yellow",
    Status.ACCEPTED: "yellow",
    Status.NOTE: "cyan",
}


@click.command(epilog=SERVICE_HELP)
@click.option(
    "--clean",
    type=DEPOSIT_FILE,
    required=True,
    help="Deposits that the service should credit.",
)
@click.option(
    "--bad",
    type=DEPOSIT_FILE,
    required=True,
    help="Deposits that it must not credit, such as one from a sanctioned address.",
)
@click.option(
    "--accept",
    type=click.Choice(ACCEPTABLE),
    multiple=True,
    help="A check that need not pass, because your own ledger closes that way past the "
    "screening. Repeat the option to accept both.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a report for people.")
def preflight(clean: TextIO, bad: TextIO, accept: tuple[str, ...], as_json: bool) -> None:
    """Check the live service against what the SDK assumes.

    Each file is JSON Lines, as for `foreshock decide`. Make each bad deposit a copy of a clean
    one with a single field changed: that proves that the service reads the field.

    The deposits are screened under new refs that start with preflight-. No money moves.
    Use a test key.

    Exits 0 only if every check passed or was accepted, and 1 after a failure or with no
    evidence. A run against the sandbox is a rehearsal, and always exits 3.
    """
    samples = _read("clean", clean), _read("bad", bad)
    silence_sdk_logs()
    stderr = console(stderr=True)
    with ExitStack() as stack:

        def connect(key: str, header: str | None) -> Client:
            return stack.enter_context(client_from_environment(api_key=key, auth_header=header))

        def on_wait(seconds: float) -> None:
            stderr.print(f"Waiting {seconds:.0f} s for the service's rate limit.")

        header = optional_setting("FORESHOCK_AUTH_HEADER")
        checks = Preflight(connect, setting("FORESHOCK_API_KEY"), header, *samples)
        stderr.print(f"Making up to {checks.most_screenings} screenings. No money moves.")
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)
        task = bar.add_task("", total=checks.most_screenings)
        # A deposit near the size limit may pass it with a new ref or sender.
        with bar, usage_errors():
            report = checks.run(lambda: bar.advance(task), on_wait, accept)
    if as_json:
        click.echo(json.dumps(_as_json(report)))
    else:
        _print(report)
    if report.rehearsal:
        sys.exit(REHEARSAL_EXIT_CODE)
    sys.exit(0 if report.passed else 1)


def _read(name: str, file: TextIO) -> list[Sample]:
    """Read a whole file, or refuse it: a deposit that was skipped would be a check not made."""

    def refuse(problem: str) -> NoReturn:
        raise click.BadParameter(printable(problem), param_hint=f"'--{name}'")

    samples: list[Sample] = []
    try:
        for line in read_deposits(file):
            if isinstance(line, BadLine):
                refuse(str(line))
            if len(samples) == MAX_DEPOSITS:
                refuse(f"The file has over {MAX_DEPOSITS} deposits, and a few are enough.")
            sender = line.deposit.from_address or ""
            if sender != sender.strip():  # The report would blame the service for not knowing it.
                refuse(f"line {line.number}: from_address has a space around it: remove it")
            samples.append(Sample.of(f"{name} line {line.number}", line.deposit))
    except NotJsonLines as error:
        refuse(error.message)
    if not samples:
        refuse("The file holds no deposit.")
    return samples


def _as_json(report: Report) -> dict[str, object]:
    return {
        "passed": report.passed,
        "rehearsal": report.rehearsal,
        "accepted": report.accepted,
        "proved_fields": report.proved_fields,
        "checks": [
            {"name": name, "kind": "must" if name in MUSTS else "note", **attrs.asdict(finding)}
            for name, finding in report.findings.items()
        ],
        "for_the_operator": FOR_THE_VENDOR,
    }


def _print(report: Report) -> None:
    stdout = console()
    width = max(len(finding.status) for finding in report.findings.values()) + 2

    def paragraph(lead: str, text: str, colour: str, style: str = "") -> None:
        lines = Text(printable(text), style).wrap(stdout, max(stdout.width - len(lead), 20))
        for number, line in enumerate(lines):
            line.rstrip()
            margin = " " * len(lead) if number else (lead, colour)
            stdout.print(Text.assemble(margin, line), soft_wrap=True)

    stdout.print()
    said: set[Finding] = set()
    for name, finding in report.findings.items():
        colour = _STYLES[finding.status]
        paragraph(finding.status.ljust(width), (MUSTS | NOTES)[name], colour, "bold")
        # After an outage, many checks have one and the same reason.
        if finding not in said or finding.status is not Status.NO_EVIDENCE:
            paragraph(" " * width, finding.seen, colour)
            if finding.advice:
                paragraph(" " * width + "> ", finding.advice, colour, colour)
        said.add(finding)
    stdout.print("\nOnly the vendor can confirm these:")
    for question in FOR_THE_VENDOR:
        paragraph("- ", question, "")
    stdout.print()
    if report.rehearsal:
        stdout.print("This was the sandbox: a rehearsal, which proves nothing about the service.")
    stdout.print(_conclusion(report), style="bold green" if report.passed else "bold red")


def _conclusion(report: Report) -> str:
    counts = Counter(report.findings[name].status for name in MUSTS)
    accepted = listed(report.accepted)
    if report.passed and accepted:
        return f"{counts[Status.PASSED]} checks passed, and you accepted {accepted}."
    if report.passed:
        return f"All {len(MUSTS)} checks passed."
    tally = (
        f"Not ready: {counts[Status.FAILED]} failed, {counts[Status.NO_EVIDENCE]} with no "
        f"evidence, {counts[Status.PASSED]} passed."
    )
    return f"{tally} You accepted {accepted}." if accepted else tally
