"""`foreshock decide`: asks the service about each deposit in a file."""

import json
import os
import sys
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TextIO

import click
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from .._command_advice import for_commands
from .._decision import Decision, Verdict
from .._http.pool import MAX_LANES
from .common import console, printable, silence_sdk_logs
from .deposit_file import DEPOSIT_FILE, BadLine, read_deposits
from .settings import SERVICE_HELP, client_from_environment


@click.command(epilog=SERVICE_HELP)
@click.argument("file", type=DEPOSIT_FILE)
@click.option(
    "--concurrency",
    type=click.IntRange(1, MAX_LANES),
    default=8,
    show_default=True,
    help="Deposits to decide at once.",
)
def decide(file: TextIO, concurrency: int) -> None:
    """Decide the deposits in a JSON Lines file.

    FILE is UTF-8, or - for standard input. Each line is one object with a deposit's fields
    and an optional round:

    \b
      {"deposit_ref": "dep_1", "amount": "250.00", "from_address": "0x..."}

    Writes one audit record for each deposit to standard output, in order. A bad line is
    reported on standard error, is not sent, and doesn't stop the others.

    Exits 0 only if every deposit was credited, and 1 after any HOLD, REJECT or bad line, or if
    there was no deposit. No money moves: that is the ledger's job.
    """
    silence_sdk_logs()
    tally: Counter[str] = Counter()
    advice: dict[str, str] = {}
    bad_lines = 0
    progress = _progress_bar()
    # The bar counts bytes of the file. A pipe has no size, so its bar shows only activity.
    task = progress.add_task("", total=os.fstat(file.fileno()).st_size or None, deposits=0)

    def write(pending: Future[Decision], size: int) -> None:
        decision = pending.result()
        print(json.dumps(decision.to_dict()), flush=True)
        label = decision.verdict.value
        if decision.verdict is Verdict.HOLD:
            label += f" ({decision.cause or decision.next_step})"
            advice.setdefault(label, for_commands(decision.detail, decision.cause))
        tally[label] += 1
        progress.update(task, advance=size, deposits=tally.total())

    # On Ctrl-C the executors finish their work, so every deposit that was sent gets its record.
    with (
        client_from_environment() as client,
        progress,
        ThreadPoolExecutor(concurrency) as deciders,
        ThreadPoolExecutor(1) as writer,
    ):
        window: deque[Future[None]] = deque()
        for line in read_deposits(file):
            if isinstance(line, BadLine):
                progress.console.out(printable(str(line)))
                bad_lines += 1
                continue
            pending = deciders.submit(client.decide, line.deposit, round=line.round)
            window.append(writer.submit(write, pending, line.size))
            if len(window) >= 2 * concurrency:
                window.popleft().result()
        for written in window:
            written.result()

    if bad_lines:
        tally["not sent"] = bad_lines
    for label, count in sorted(tally.items()):
        click.echo(f"{count:>7,} {label}  {advice.get(label, '')}".rstrip(), err=True)
    if not tally:
        click.echo("The file holds no deposit.", err=True)
    sys.exit(0 if set(tally) == {Verdict.CREDIT} else 1)


def _progress_bar() -> Progress:
    stderr = console(stderr=True)
    stderr.soft_wrap = True
    return Progress(
        BarColumn(),
        "{task.fields[deposits]:,} deposits",
        TimeElapsedColumn(),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # On a terminal, print records above the bar.
    )
