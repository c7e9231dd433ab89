import json
import runpy
import sys
from pathlib import Path

import pytest

from examples.transfers.convert import main
from tests.support.recipes import ADDRESSES, ETH_OURS, ETH_SENDER, EXPORT, HASH, HEADER, USDC, WETH

FILES = ["transfers.csv", "addresses.csv"]


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(export=EXPORT, addresses=ADDRESSES, encoding="utf-8", output="deposits.jsonl"):
        for name, text in zip(FILES, [export, addresses], strict=True):
            if text is not None:
                Path(name).write_bytes(text.encode(encoding))
        main([*FILES, "1", output])
        return Path(output).read_text()

    return run


def test_a_line_has_the_arguments_of_a_deposit_and_an_exact_amount(convert):
    assert json.loads(convert().splitlines()[0]) == {
        "deposit_ref": f"ethereum:0x{HASH}:7",
        "network": "ethereum",
        "asset": "WETH",
        "amount": "123456789012345.678901234567890123",
        "tx_hash": f"0x{HASH}",
        "transfer_index": 7,
        "from_address": ETH_SENDER,
        "to_address": ETH_OURS,
        "customer_ref": "cus_1",
        "extra": {"token_contract": WETH},
    }


def test_each_row_that_is_left_out_is_counted(convert, capsys):
    convert(f"{EXPORT}{USDC},{ETH_SENDER},{ETH_OURS},5,0x{HASH},11,2\n")
    assert capsys.readouterr().out.splitlines() == [
        "Row 3 needs a person: unlisted token.",
        "Deposits written: 2. Left out: {'needs a person': 1, 'not to us': 1, 'not final': 1}",
    ]


def in_header(change):
    return lambda text: text.replace(header := text.splitlines()[0], change(header), 1)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "sep=;": lambda text: "sep=;\n" + text.replace(",", ";"),
    "sep=, on windows": lambda text: "\ufeffsep=,\r\n" + text,
    "sep=| in quotes": lambda text: '"SEP=|"\n' + text.replace(",", "|"),
    "sep=tab": lambda text: "sep=\t\n" + text.replace(",", "\t"),
    "index 7.0": lambda text: text.replace(",7,1\n", ",7.0,1.0\n"),
    "a blank first line": lambda text: "\n" + text.replace(",", ";"),
    "no last newline": str.rstrip,
    "a quote in a cell": lambda text: text.replace("\n", ',5" disk,"a ""b"""\n'),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": in_header(str.upper),
    "words": in_header(lambda header: header.replace("_", " ").title()),
    "padded": in_header(lambda header: header.replace(",", " , ")),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "a further column": lambda text: text.replace("\n", ', "a; b, c"\n'),
    "a line separator in a cell": lambda text: text.replace("\n", ",a\u2028b\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_they_are_really_saved_give_the_same_deposits(convert, form):
    clean = convert()
    assert clean.count("\n") == 2
    assert convert(SAVED_AS[form](EXPORT), SAVED_AS[form](ADDRESSES)) == clean


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"export": ""}, "transfers.csv is empty"),
        ({"export": HEADER + "\n"}, "transfers.csv is empty"),
        ({"addresses": "address,customer\n"}, "addresses.csv is empty"),
        ({"export": f"{EXPORT}\n{USDC},{ETH_SENDER}\n"}, "row 7: it has 2 cells, not 7"),
        ({"export": EXPORT.replace("250000000", "250,000,000")}, "row 4: it has 9 cells"),
        ({"export": EXPORT.replace("250000000", "2.5E+8")}, r"row 4: '2.5E\+8' is not a whole"),
        ({"export": EXPORT.replace(f"0x{HASH},8", ",8")}, "row 4: '' is not 64 hex digits"),
        ({"export": EXPORT.replace("value", "amount")}, "row 1: .* one column value"),
        ({"export": EXPORT.replace("\n", ",Value\n")}, "row 1: .* one column value"),
        ({"export": "Transfers of May\n" + EXPORT}, "row 1: .*'Transfers of May'"),
        ({"export": "sep=;\n"}, "transfers.csv is empty"),
        ({"export": "sep=,\n" + EXPORT.replace("250000000", "250.0")}, "row 5: '250.0' is not"),
        ({"export": EXPORT.replace("250000000", "9" * 200_000)}, "row 4: .*field limit"),
        ({"export": None}, "transfers.csv can't be read .* No such file"),
        ({"output": "missing/deposits.jsonl"}, "missing/deposits.jsonl can't be written"),
        ({"addresses": f"{ADDRESSES}0x12,cus_2\n"}, "addresses.csv, row 4: '0x12' is not 40"),
        ({"encoding": "utf-16"}, "can't be read as CSV in UTF-8"),
        ({"addresses": f"{ADDRESSES}{ETH_OURS},cus_2\n"}, "addresses.csv: .* two customers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_row_and_nothing_is_written(convert, files, message):
    with pytest.raises(SystemExit, match=message):
        convert(**files)
    assert not Path("deposits.jsonl").exists()


def with_notes(text, notes):
    """Add a last column, with a note in some rows."""
    lines = enumerate(text.splitlines(), 1)
    return "".join(f"{line},{notes.get(number, 'note')}\n" for number, line in lines)


@pytest.mark.parametrize(
    ("files", "row"),
    [
        ({"export": with_notes(EXPORT, {2: '"open'})}, "transfers.csv, row 2"),
        # The second quote would close the first, and the rows between them would vanish.
        ({"export": with_notes(EXPORT, {2: '"', 4: '"'})}, "transfers.csv, row 2"),
        ({"export": with_notes(EXPORT, {3: '"open', 5: '"closed"'})}, "transfers.csv, row 3"),
        ({"export": with_notes(EXPORT, {5: '"open'}).rstrip()}, "transfers.csv, row 5"),
        ({"addresses": ADDRESSES.replace("cus_1", '"cus_1')}, "addresses.csv, row 2"),
    ],
)
def test_an_unclosed_quote_is_an_error_that_names_its_row(convert, files, row):
    with pytest.raises(SystemExit, match=f"{row}: .*quote"):
        convert(**files)
    assert not Path("deposits.jsonl").exists()


@pytest.mark.parametrize("arguments", [[], [*FILES, "latest", "deposits.jsonl"]])
def test_wrong_arguments_to_the_program_get_its_usage(monkeypatch, arguments):
    monkeypatch.setattr(sys, "argv", ["convert.py", *arguments])
    monkeypatch.delitem(sys.modules, main.__module__)
    with pytest.raises(SystemExit, match=r"Usage: .* FINAL_BLOCK"):
        runpy.run_module(main.__module__, run_name="__main__")
