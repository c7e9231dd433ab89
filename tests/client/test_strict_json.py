import itertools
from decimal import Decimal

import pytest

from foreshock._strict_json import MAX_DEPTH, loads


def nested(levels, core=b"1"):
    return b"[" * levels + core + b"]" * levels


def test_numbers_are_exact():
    assert loads(b'{"a":[1,1.10,1e999]}') == {"a": [1, Decimal("1.10"), Decimal("1e999")]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"a":1,"b":2,"a":1}', "the key 'a' appears twice"),
        (rb'[{"a":1,"\u0061":2}]', "the key 'a' appears twice"),
        (b"NaN", "NaN is not JSON"),
        (b"[-Infinity]", "-Infinity is not JSON"),
        (b"1e" + b"9" * 30, "a number's exponent is out of range"),
        (nested(MAX_DEPTH + 1), "nested more than 128 levels deep"),
        (b'{"a":' * 129 + b"1" + b"}" * 129, "nested more than 128 levels deep"),
        (b'{"a":' * 64 + nested(65) + b"}" * 64, "nested more than 128 levels deep"),
        (rb'["\\",' + nested(MAX_DEPTH) + b"]", "nested more than 128 levels deep"),
        (rb'["\"","]]]",' + nested(MAX_DEPTH) + b"]", "nested more than 128 levels deep"),
    ],
    ids=itertools.count(),
)
def test_what_has_two_readings_is_refused_with_its_cause(data, message):
    with pytest.raises(ValueError, match=r".") as caught:
        loads(data)
    assert str(caught.value) == message


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf1", b'"\xff"', b'"\n"', b"[1,]", b"1 2"])
def test_what_is_not_utf8_json_is_refused(data):
    with pytest.raises(ValueError, match=r"Expecting|decode|control|Extra|trailing"):
        loads(data)


@pytest.mark.parametrize(
    ("data", "length"),
    [
        (nested(MAX_DEPTH), 1),
        (b"[[]," + nested(MAX_DEPTH - 1) + b"]", 2),
        (b"[" + b"{},[]," * 200 + b"1]", 401),
        (b'["' + b"[" * 200 + rb"\"" + b"{" * 200 + rb'\\","' + b"[" * 200 + b'"]', 2),
    ],
    ids=["deepest", "deepest and wide", "wide", "brackets in strings"],
)
def test_only_real_nesting_counts_as_depth(data, length):
    assert len(loads(data)) == length
