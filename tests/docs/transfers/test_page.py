"""The page's examples, run on a copy of the folder as a reader would run them."""

import shutil
import subprocess
import sys
from decimal import Decimal

import pytest

from foreshock import Deposit
from tests.support import FORESHOCK, ROOT
from tests.support.docs import blocks
from tests.support.recipes import ADDRESSES, EXPORT, HASH

PAGE = "docs/transfers.md"


def copy_the_folder(parent, *left_out):
    ignore = shutil.ignore_patterns("__pycache__", *left_out)
    shutil.copytree(ROOT / "examples/transfers", parent / "transfers", ignore=ignore)


def run_python(folder, program):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_example_prints_what_it_says_without_the_other_chains(tmp_path):
    copy_the_folder(tmp_path, "bitcoin.py", "xrp.py")
    (example,) = blocks(PAGE, "python")

    assert run_python(tmp_path, example) == example.rpartition("# ")[2]


def test_a_copy_inside_another_package_uses_only_its_own_files(tmp_path):
    copy_the_folder(tmp_path / "shop")
    program = (
        "import sys; from shop.transfers import bitcoin, convert, xrp\n"
        "print({name.split('.')[0] for name in sys.modules if 'transfers' in name})"
    )

    assert run_python(tmp_path, program) == "{'shop'}\n"


@pytest.mark.slow
def test_an_export_is_converted_and_sent_exactly(tmp_path, run_console_blocks, sandbox):
    copy_the_folder(tmp_path)
    (tmp_path / "transfers.csv").write_text(EXPORT)
    (tmp_path / "addresses.csv").write_text(ADDRESSES)

    run_console_blocks(PAGE)
    subprocess.run([FORESHOCK, "decide", "deposits.jsonl"], cwd=tmp_path, check=True)

    sent = [Deposit.from_json(one.body) for one in sandbox.requests]
    assert {one.deposit_ref: (one.amount, one.customer_ref) for one in sent} == {
        f"ethereum:0x{HASH}:7": (Decimal("123456789012345.678901234567890123"), "cus_1"),
        f"ethereum:0x{HASH}:8": (250, "cus_1"),
    }
