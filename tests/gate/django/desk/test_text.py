import pytest

from foreshock.gate.django.desk import text


@pytest.mark.parametrize(
    "typed",
    [
        "山田\u3000太郎",
        "نیک\u200cبخت",
        "pasted\tfrom a sheet",
        "10\u00a0000\u202f€",
        "क्\u200dष",
        "👩\u200d💻 ❤\ufe0f\u200d🔥",
    ],
)
def test_text_shows_as_it_was_typed(typed):
    assert text.visible(typed) == typed


@pytest.mark.parametrize(
    "char",
    list("\0\x1b\n\u00ad\u200b\u200c\u200d\u200f\u202e\u2066\u2028\u3164\ufe0f\ufeff\U000e0041"),
)
def test_what_hides_or_reorders_text_is_spelled_out(char):
    assert text.visible(f"a{char}b") == ascii(f"a{char}b")[1:-1]


def test_a_run_of_joiners_is_spelled_out():
    assert text.visible("ی\u200c\u200c") == "ی\u200c\\u200c"


def test_refs_that_differ_in_their_spaces_look_different():
    refs = ["a b", "a\u00a0b", "a\tb"]
    assert [text.exact(ref) for ref in refs] == ["a b", "a\\xa0b", "a\\tb"]


def test_shortening_keeps_both_ends():
    assert text.shortened("0123456789", 6) == "012…789"
    assert text.shortened("012345", 6) == "012345"
