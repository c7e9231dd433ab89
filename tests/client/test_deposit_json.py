import pytest

from foreshock import Deposit
from foreshock._deposit_json import deposit_from_json
from foreshock._strict_json import loads


def test_json_gives_the_deposit_that_python_would():
    text = b'{"deposit_ref":"d","amount":1.100000000000000001,"round":2,"extra":{"a":[0.1,"x"]}}'
    expected = Deposit("d", amount="1.100000000000000001", extra={"a": [0.1, "x"]})

    assert deposit_from_json(loads(text)) == (expected, 2)


@pytest.mark.parametrize("three", [b"3", b"3.0", b'"3"'])
def test_a_count_may_be_written_as_exports_write_it(three):
    text = b'{"deposit_ref":"d","transfer_index":%s,"round":%s}' % (three, three)
    assert deposit_from_json(loads(text)) == (Deposit("d", transfer_index=3), 3)


def test_null_counts_as_absent():
    assert deposit_from_json({"deposit_ref": "d", "memo": None, "round": None}) == (Deposit("d"), 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"[]", "one JSON object"),
        (b"{}", "deposit_ref is missing"),
        (b'{"deposit_ref":7}', "deposit_ref must be a str"),
        (b'{"deposit_ref":"d","ammount":1}', "unknown field 'ammount'"),
        (b'{"deposit_ref":"d","transfer_index":3.5}', "transfer_index must be an int"),
        (b'{"deposit_ref":"d","round":false}', "round must be an int"),
        (b'{"deposit_ref":"d","extra":{"fee":1.100000000000000001}}', "quote it"),
    ],
)
def test_bad_json_names_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        deposit_from_json(loads(text))
