"""Outside text, as a page shows it. The templates' autoescaping then deals with markup."""

import re
import unicodedata

# Python calls these printable, and they draw nothing: fillers, a blank and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\U000e0100-\U000e01ef]")
# These shape the letter or emoji before them. After any other character they only hide.
_SHAPING = re.compile("[\u180b-\u180f\u200c\u200d\ufe00-\ufe0f]")


def visible(text: object) -> str:
    """Show text as it was typed, but spell out whatever would hide or reorder a part of it."""
    shown = []
    before = " "
    for char in str(text):
        shown.append(_escaped(char) if _can_deceive(char, before) else char)
        before = char
    return "".join(shown)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.splitlines()))


def exact(ref: str) -> str:
    """Also spell out unusual spaces, since two refs that differ must never look the same."""
    return re.sub(r"[^\S ]", lambda space: _escaped(space[0]), visible(ref))


def shortened(text: str, length: int) -> str:
    """Cut out the middle, since ids often differ only at their end."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return "under a minute"


def _can_deceive(char: str, before: str) -> bool:
    if _SHAPING.match(char):
        return before.isascii() or not before.isprintable() or before == char
    if char == "\t" or unicodedata.category(char) == "Zs":
        return False
    return not char.isprintable() or bool(_BLANK.match(char))


def _escaped(char: str) -> str:
    return ascii(char)[1:-1]
