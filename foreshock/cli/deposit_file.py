"""Reading a file of deposits, for `foreshock decide` and `foreshock preflight`."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

import attrs
import click

from .. import _strict_json
from .._deposit import Deposit
from .._deposit_json import deposit_from_json

DEPOSIT_FILE = click.File(encoding="utf-8-sig", errors="surrogateescape")

# Room for the largest deposit with every character escaped.
MAX_LINE = 1024 * 1024

# How other formats begin. Such a file gets one message, and not an error for each of its lines.
_OTHER_FORMATS = {
    r".*\x00": "is not UTF-8 text: save it as UTF-8",
    r"\[\s*(\{|$)": "is a JSON array: write one object a line, with no brackets or commas around",
    r"\{$": "spreads an object over several lines: write one object a line",
    r"(?![#[])[^{}]*([,;\t|]\S|deposit_ref)[^{}]*$": "looks like CSV: write one JSON object a line",
}


class NotJsonLines(click.ClickException):
    """The whole file is in another format."""


@attrs.frozen
class Line:
    number: int
    size: int
    deposit: Deposit
    round: int


@attrs.frozen
class BadLine:
    number: int
    problem: str

    def __str__(self) -> str:
        return f"line {self.number}: {self.problem}"


def read_deposits(file: TextIO) -> Iterator[Line | BadLine]:
    """Yield a Line or a BadLine for each line that isn't blank.

    Raises NotJsonLines if the file is in another format, but never after yielding a deposit.
    """
    is_json_lines = False
    for number, line in enumerate(_lines(file), start=1):
        # Files joined with cat keep each one's byte order mark.
        text = line.removeprefix("\ufeff")
        if len(line) <= MAX_LINE and not text.strip():
            continue
        if not is_json_lines:
            _refuse_other_formats(text.strip()[:1000])
            is_json_lines = text.lstrip().startswith("{")
        if len(line) > MAX_LINE:
            yield BadLine(number, "the line is over 1 MiB: write one deposit a line")
            continue
        try:
            yield Line(number, len(line), *_parse(text))
        except ValueError as error:
            yield BadLine(number, str(error))


def _lines(file: TextIO) -> Iterator[str]:
    """Yield each line. One that is too long to hold in memory is cut just past the limit."""
    while line := file.readline(MAX_LINE + 1):
        yield line
        while len(line) > MAX_LINE and not line.endswith("\n"):
            line = file.readline(MAX_LINE + 1)


def _refuse_other_formats(start: str) -> None:
    for pattern, problem in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise NotJsonLines(f"The file {problem}. See docs/transfers.md to convert an export.")


def _parse(text: str) -> tuple[Deposit, int]:
    try:
        return deposit_from_json(_strict_json.loads(text.encode()))
    except UnicodeEncodeError:
        raise ValueError("not UTF-8: save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON ({error.msg}: column {error.pos + 1}): write one object a line"
        ) from None
