"""Make a deposit file from a CSV export of ERC-20 transfers and a CSV file of our addresses."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from foreshock import Deposit

from .common import AddressBook, NeedsAPerson, NotADeposit, NotFinal, address_book
from .ethereum import erc20_deposit, eth_address

USAGE = "Usage: python -m transfers.convert TRANSFERS.csv ADDRESSES.csv FINAL_BLOCK OUTPUT.jsonl"
ADDRESS_COLUMNS = ["address", "customer"]
TRANSFER_COLUMNS = [
    "token_address",
    "from_address",
    "to_address",
    "value",
    "transaction_hash",
    "log_index",
    "block_number",
]
SEP_LINE = re.compile(r'"?sep=([,;|\t])"?\s*', re.IGNORECASE)  # It tells Excel the separator.


def main(arguments: Sequence[str]) -> None:
    if len(arguments) != 4 or not arguments[2].isdecimal():
        sys.exit(USAGE)
    export, addresses, final_block, output = arguments
    convert(export, read_addresses(addresses), int(final_block), output)


def convert(export: str, ours: AddressBook, final_block: int, output: str) -> None:
    """Write the deposit file. If a row is malformed, exit and write nothing."""
    lines = []
    left_out: Counter[str] = Counter()
    for number, row in read_table(export, TRANSFER_COLUMNS).items():
        with naming_the_row(export, number):
            try:
                lines.append(as_line(erc20_deposit(row, ours, final_block)))
            except (NotADeposit, NotFinal) as reason:
                left_out[str(reason)] += 1
            except NeedsAPerson as problem:
                print(f"Row {number} needs a person: {problem.reason}.")
                left_out["needs a person"] += 1
    try:
        Path(output).write_text("".join(lines), encoding="utf-8")
    except OSError as error:
        sys.exit(f"{output} can't be written: {error}")
    print(f"Deposits written: {len(lines)}. Left out: {dict(left_out)}")


def as_line(deposit: Deposit) -> str:
    fields = json.loads(deposit.to_json())
    extra = {name: fields.pop(name) for name in deposit.extra or ()}
    return json.dumps(fields | {"extra": extra}) + "\n"


def read_addresses(path: str) -> AddressBook:
    pairs = []
    for number, row in read_table(path, ADDRESS_COLUMNS).items():
        with naming_the_row(path, number):
            pairs.append((eth_address(row["address"]), row["customer"]))
    try:
        return address_book(pairs, eth_address)
    except ValueError as error:
        sys.exit(f"{path}: {error}.")


def read_table(path: str, columns: Sequence[str]) -> dict[int, dict[str, str]]:
    """Return the rows below the header, each under the number of its line."""
    rows = list(read_rows(path))
    if len(rows) < 2:
        sys.exit(f"{path} is empty: it needs a header and at least one row.")
    (number, header), *body = rows
    names = ["_".join(name.lower().split()) for name in header]
    for name in columns:
        if names.count(name) != 1:
            problem = f"the header must have one column {name}, but is {header}"
            sys.exit(f"{path}, row {number}: {problem}.")
    for number, cells in body:
        if len(cells) != len(names):
            sys.exit(f"{path}, row {number}: it has {len(cells)} cells, not {len(names)}.")
    return {number: dict(zip(names, cells, strict=True)) for number, cells in body}


def read_rows(path: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that holds something."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"{path} can't be read as CSV in UTF-8: {error}")
    separator = None
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if separator is None:
            if declared := SEP_LINE.fullmatch(line):
                separator = declared[1]
                continue
            separator = max(",;\t", key=line.count)
        # Each line is read alone, or a stray quote would take the rows below it into one cell.
        try:
            (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error as error:
            rule = "A cell that starts with a quote must end with one, on the same line."
            sys.exit(f"{path}, row {number}: it is not valid CSV ({error}). {rule}")
        if "".join(cells).strip():
            yield number, cells


@contextmanager
def naming_the_row(path: str, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        sys.exit(f"{path}, row {number}: {error}.")


if __name__ == "__main__":
    main(sys.argv[1:])
