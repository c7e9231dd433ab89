import sys
from decimal import Decimal
from pathlib import Path

import pytest

from foreshock import Deposit
from tests.support.recipes import (
    ETH_HOT,
    ETH_OURS,
    ETH_SENDER,
    ETH_STRANGER,
    HASH,
    USDC,
    recipes,
    source_of,
)

PAGE = "docs/transfers.md"
WETH = "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"
HEADER = "token_address,from_address,to_address,value,transaction_hash,log_index,block_number\n"
ROWS = f"""\
{WETH},{ETH_SENDER},{ETH_OURS.upper()},123456789012345678901234567890123,{HASH.upper()},7,1
{ETH_STRANGER},{ETH_SENDER},{ETH_OURS},1,0x{HASH},9,1
{USDC},{ETH_SENDER}, {ETH_OURS} ,250000000,0x{HASH},8,1
{USDC},{ETH_SENDER},{ETH_STRANGER},5,0x{HASH},10,1
"""
EXPORT = HEADER + ROWS
ADDRESSES = f"address,customer\n{ETH_OURS.upper()},cus_1\n{ETH_HOT},\n"


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "recipes", recipes)
    program = {"__name__": "convert"}
    exec(source_of("convert.py"), program)

    def run(export=EXPORT, addresses=ADDRESSES, encoding="utf-8"):
        Path("transfers.csv").write_bytes(export.encode(encoding))
        Path("addresses.csv").write_bytes(addresses.encode(encoding))
        program["convert"]("transfers.csv", "addresses.csv", "1", "deposits.jsonl")
        return Path("deposits.jsonl").read_text()

    return run


def test_an_export_is_converted_and_sent_exactly(tmp_path, run_console_blocks, sandbox):
    files = {name: source_of(name) for name in ("recipes.py", "convert.py")}
    for name, text in (files | {"transfers.csv": EXPORT, "addresses.csv": ADDRESSES}).items():
        (tmp_path / name).write_text(text)

    run_console_blocks(PAGE)

    sent = [Deposit.from_json(one.body) for one in sandbox.requests]
    assert {one.deposit_ref: (one.amount, one.customer_ref) for one in sent} == {
        f"ethereum:0x{HASH}:7": (Decimal("123456789012345.678901234567890123"), "cus_1"),
        f"ethereum:0x{HASH}:8": (250, "cus_1"),
    }
    assert {deposit.extra["token_contract"] for deposit in sent} == recipes.TOKENS.keys()


def in_header(change):
    return lambda text: text.replace(header := text.splitlines()[0], change(header), 1)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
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
        ({"encoding": "utf-16"}, "can't be read as CSV in UTF-8"),
        ({"addresses": f"{ADDRESSES}{ETH_OURS},cus_2\n"}, "addresses.csv: .* two customers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_row_and_nothing_is_written(convert, files, message):
    with pytest.raises(SystemExit, match=message):
        convert(**files)
    assert not Path("deposits.jsonl").exists()
