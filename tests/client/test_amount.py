import decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreshock import Deposit, from_base_units


@pytest.mark.parametrize(
    ("value", "decimals", "text"),
    [
        (1_500_000, 6, "1.5"),
        ("250000000", 6, "250"),
        ("0x0de0b6b3a7640001", 18, "1.000000000000000001"),
        ("0X" + "0" * 62 + "FF", 0, "255"),
        ("007", 1, "0.7"),
        (0, 18, "0"),
        (10**30 + 1, 18, "1000000000000.000000000000000001"),
    ],
)
def test_base_units_become_the_main_unit(value, decimals, text):
    assert str(from_base_units(value, decimals)) == text


@given(st.integers(0, 2**256 - 1), st.integers(0, 78), st.sampled_from([int, str, hex]))
def test_base_units_are_exact_in_any_context_and_can_be_sent(value, decimals, written):
    with decimal.localcontext(prec=2, Emax=5, Emin=-5, traps=[decimal.Inexact]):
        amount = Deposit("d", amount=from_base_units(written(value), decimals)).amount
    assert Fraction(amount) == Fraction(value, 10**decimals)


@pytest.mark.parametrize(
    ("value", "decimals", "error", "name"),
    [
        *[(value, 6, TypeError, "value") for value in (1.0, True, None, b"1")],
        *[
            (value, 6, ValueError, "value")
            for value in ("", "0x", "ff", "1.5", "1e6", "-1", " 1", "1_0", "٣", "1" * 10**6)
        ],
        *[(value, 6, ValueError, "value") for value in (-1, 10**78)],
        *[(1, decimals, TypeError, "decimals") for decimals in ("18", 18.0, None)],
        *[(1, decimals, ValueError, "decimals") for decimals in (-1, 79)],
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_what_is_not_a_count_of_base_units_is_refused(value, decimals, error, name):
    with pytest.raises(error, match=f"^{name} must be"):
        from_base_units(value, decimals)
