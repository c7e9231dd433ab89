"""The sandbox's deny list."""

import re
from collections.abc import Iterable, Iterator

from .._deposit import FIELDS
from .._errors import BadType, BadValue

# The forms of address in which letter case means nothing. In Base58 it is part of the address.
# Each form's group leaves out a prefix that is optional, so that the address is found without it.
_CASELESS = re.compile(
    r"""
      0x([0-9a-f]{40,})                         # Hex. Fewer digits could occur in any hash.
    | ((?:0x|-?\d+:)?[0-9a-f]+)                 # Other hex, such as TON's raw form
    | ([a-z]+1[02-9ac-hj-np-z]{20,})            # bech32
    | (?:[a-z]+:)?([qp][02-9ac-hj-np-z]{41})    # CashAddr
    """,
    re.IGNORECASE | re.VERBOSE,
)
# An address, perhaps as the only cell of a spreadsheet's row. Any other line is refused: it would
# match nothing, so its address would be credited.
_LINE = re.compile(r"""(?P<quote>"?)(?P<address>[\w:.+/=@$-]*)(?P=quote)[,;]*""", re.ASCII)
# Text of this length is in no deposit by chance. Hex, Base58 and bech32 addresses are all longer.
_FULL_LENGTH = 25
# Such a line may be the file's header, though a few networks do allow it as an account's name.
_WORD_OR_NUMBER = re.compile(r"[A-Za-z_-]+|[0-9]+")


class DenyList:
    """Finds listed addresses in a request, in a time that doesn't grow with the list.

    The less a line looks like an address, the fewer places it is looked for. That makes most
    headers harmless, with no need to guess whether the file has one.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        if isinstance(entries, str | bytes):
            raise BadType("deny", "must be a list of addresses, not one string")
        any_case = set()
        exact = set()
        self._short = set()
        for line in read_addresses(entries):
            # A deposit may lack a network's prefix, as in eth:0x, or a tag after the address.
            bare = max(line.split(":"), key=len)
            address = bare if len(bare) >= _FULL_LENGTH else line
            if len(address) < _FULL_LENGTH:
                self._short.add(_usual_spelling(address))
            elif _CASELESS.fullmatch(address):
                any_case.add(_usual_spelling(address))
            else:
                exact.add(address)
        self._any_case = _Substrings(any_case)
        self._exact = _Substrings(exact)

    def matches(self, request: dict[str, object]) -> bool:
        """Return whether the request names a listed address."""
        return any(
            self._exact.found_in(text)
            or self._any_case.found_in(text.lower())
            or (may_be_address and _usual_spelling(text) in self._short)
            for text, may_be_address in _strings(request)
        )


def _usual_spelling(address: str) -> str:
    match = _CASELESS.fullmatch(address)
    return "".join(match.groups("")).lower() if match else address


class _Substrings:
    """Searches a text for many words, with one set look-up at most positions."""

    def __init__(self, words: set[str]) -> None:
        self._words = words
        self._lengths = {len(word) for word in words}
        self._shortest = min(self._lengths, default=0)
        self._starts = {word[: self._shortest] for word in words}

    def found_in(self, text: str) -> bool:
        return bool(self._words) and any(
            text[at : at + length] in self._words
            for at in range(len(text) - self._shortest + 1)
            if text[at : at + self._shortest] in self._starts
            for length in self._lengths
        )


def read_addresses(entries: Iterable[str]) -> Iterator[str]:
    """Yield each line's address, or raise BadValue. Blank lines and comments are skipped."""
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, str):
            raise BadType("deny", f"must hold strings, not {type(entry).__name__}")
        line = entry.strip()
        if line.startswith("#"):
            continue
        match = _LINE.fullmatch(line)
        if match is None:
            problem = f"must have one address a line, but line {number} is {line[:100]!a}"
            raise BadValue("deny", f"{problem}. Start a title with #, and remove other columns")
        if match["address"]:
            yield match["address"]


def _strings(request: dict[str, object]) -> Iterator[tuple[str, bool]]:
    """Yield the request's text, at any depth, each with whether it may be a short address."""
    for name in ("from_address", "to_address"):
        if isinstance(address := request.get(name), str):
            yield address, True
    todo: list[object] = [request]
    while todo:
        match todo.pop():
            case str(text):
                yield text, not _WORD_OR_NUMBER.fullmatch(text)
            case list(items):
                # It may be a list of senders, in which a plain word is an account's name.
                yield from ((item, True) for item in items if isinstance(item, str))
                todo += (item for item in items if not isinstance(item, str))
            case dict(fields):
                todo += fields.values()
                yield from ((name, False) for name in fields.keys() - FIELDS)
