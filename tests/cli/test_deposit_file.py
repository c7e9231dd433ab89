import io
import json

import pytest

from foreshock.cli.deposit_file import MAX_LINE, BadLine, Line, NotJsonLines, read_deposits

GOOD = '{"deposit_ref": "a"}\n'


def read(text):
    return list(read_deposits(io.StringIO(text)))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("deposit_ref,amount\na,1\n", "CSV"),
        ("deposit_ref, amount\na, 1\n", "CSV"),
        ("deposit_ref\na\n", "CSV"),
        ('\n"Transaction Hash";"Value"\n', "CSV"),
        ("Deposits of May\n\nid\tamount\n", "CSV"),
        (f"[{GOOD.strip()}]", "JSON array"),
        (json.dumps([{"deposit_ref": "a"}], indent=2), "JSON array"),
        (json.dumps({"deposit_ref": "a"}, indent=2), "over several lines"),
        (GOOD.encode("utf-16").decode(errors="surrogateescape"), "not UTF-8"),
    ],
)
def test_another_format_is_named(text, named):
    with pytest.raises(NotJsonLines, match=named):
        read(text)


@pytest.mark.parametrize(
    "first", ["# deposit_ref,amount", "Exported today, by hand", "[1,2]", '"a", "amount":"1"}']
)
def test_a_stray_first_line_stops_no_deposit(first):
    assert [type(line) for line in read(f"{first}\n{GOOD}")] == [BadLine, Line]


def test_after_a_deposit_no_line_stops_the_file():
    assert [type(line) for line in read(f"{GOOD}a,b\n[\n{GOOD}")] == [Line, BadLine, BadLine, Line]


@pytest.mark.parametrize("size", [MAX_LINE, MAX_LINE + 1, 2 * MAX_LINE + 1, 2 * MAX_LINE + 2])
def test_the_line_after_a_long_one_keeps_its_number(size):
    long, after = read(f"{' ' * size}\n{GOOD}")
    assert (long.number, after.number, after.deposit.deposit_ref) == (1, 2, "a")
