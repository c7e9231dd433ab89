"""The user's deposits, and those that the preflight makes from them. There is no I/O here."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, Self

import attrs

from .._deposit import FIELDS, Deposit
from .._request_body import encode_request
from .spelling import form_of, spelled_like

Names = frozenset[str]
# A field's name, and then the keys and indexes that lead to a value inside it.
Path = tuple[str, *tuple[str | int, ...]]


@attrs.frozen
class Sample:
    """A deposit to send under new refs."""

    label: str  # Tells the user where it came from, such as "clean line 2".
    ref: str  # The ref in the user's file. It is never sent, but new refs are made to resemble it.
    fields: dict[str, Any]  # The request body, without deposit_ref.
    origin: "Sample | None" = None  # The bad deposit whose sender it was given.
    sender_path: Path = ("from_address",)

    @classmethod
    def of(cls, label: str, deposit: Deposit) -> Self:
        fields = json.loads(deposit.to_json())
        del fields["deposit_ref"]
        return cls(label, deposit.deposit_ref, fields)

    def deposit(self, ref: str) -> Deposit:
        return Deposit.from_json(encode_request(self.fields | {"deposit_ref": ref}))

    @property
    def sender(self) -> str | None:
        return self.paths([self.sender_field]).get(self.sender_path)

    @property
    def sender_field(self) -> str:
        return self.sender_path[0]

    @property
    def network(self) -> str | None:
        return self.fields.get("network")

    @property
    def extra(self) -> list[str]:
        return [name for name in self.fields if name not in FIELDS]

    @property
    def sender_fields(self) -> Names:
        """The sender's field, and those of extra that repeat it under the service's own names."""
        quoted = json.dumps(self.sender)
        copies = [name for name in self.extra if quoted in json.dumps(self.fields[name])]
        return frozenset([self.sender_field, *(copies if self.sender else [])])

    @property
    def sender_lists(self) -> list[str]:
        """The fields of extra that list the sender, and so may list further ones."""
        lists = {name: value for name, value in self.fields.items() if isinstance(value, list)}
        return [name for name, value in lists.items() if self.sender and self.sender in value]

    @property
    def senders(self) -> list[str]:
        further = [item for name in self.sender_lists for item in self.fields[name]]
        return list(dict.fromkeys(one for one in [self.sender, *further] if isinstance(one, str)))

    def paths(self, names: Iterable[str]) -> dict[Path, str]:
        """Return each string in these fields, at any depth, under its path."""
        return dict(pair for name in names for pair in _strings(self.fields.get(name), (name,)))

    def texts(self, names: Names) -> set[str]:
        return set(self.paths(names).values())

    def forms(self, names: Names) -> set[str]:
        return set(map(form_of, self.texts(names)))

    def differences(self, other: "Sample") -> Names:
        names = self.fields.keys() | other.fields.keys()
        return frozenset(name for name in names if self.fields.get(name) != other.fields.get(name))

    def with_sender(self, sender: str, origin: "Sample") -> "Sample":
        """Give it one of the senders of `origin`, in its own sender's letter case if possible."""
        label = f"{self.label} with {origin._name_of(sender)}"
        if self.sender is None:
            return self._variant(label, self.fields | {self.sender_field: sender}, origin)
        spelling = spelled_like(sender, self.sender) or sender
        if spelling != sender:
            label += " in the clean file's letter case"
        fields = self._replace(self.sender_fields, {self.sender: spelling})
        return self._variant(label, fields, origin)

    def without_sender(self, names: Names) -> "Sample":
        """Leave out the sender, and any other fields through which the service finds it."""
        dropped = self.sender_fields | names
        fields = {name: value for name, value in self.fields.items() if name not in dropped}
        return self._variant(f"{self.label} with no sender", fields)

    def with_blank_sender(self, blank: str) -> "Sample":
        fields = self._replace(self.sender_fields, {self.sender or "": blank})
        kind = "a blank" if blank else "an empty"
        return self._variant(f"{self.label} with {kind} sender", fields)

    def with_further_sender(self, sender: str, origin: "Sample", name: str) -> "Sample":
        label = f"{self.label} with {origin._name_of(sender)} added to extra.{name}"
        return self._variant(label, self.fields | {name: [*self.fields[name], sender]}, origin)

    def _name_of(self, sender: str) -> str:
        senders = [one.lower() for one in self.senders]  # It may have been respelled.
        which = f"sender {senders.index(sender.lower()) + 1}" if len(senders) > 1 else "the sender"
        return f"{which} of {self.label}"

    def with_another_amount(self) -> "Sample":
        amount = "2" if self.fields.get("amount") == "1" else "1"
        fields = self.fields | {"amount": amount}
        return self._variant(f"{self.label} with another amount", fields)

    def respelled(self, names: Names, spellings: dict[str, str], case: str) -> "Sample":
        return self._variant(f"{self.label} in {case} case", self._replace(names, spellings))

    def _variant(
        self, label: str, fields: dict[str, Any], origin: "Sample | None" = None
    ) -> "Sample":
        return attrs.evolve(self, label=label, fields=fields, origin=origin)

    def _replace(self, names: Names, replacements: dict[str, str]) -> dict[str, Any]:
        """Return the fields, with whole strings replaced at any depth in the named ones."""
        fields = dict(self.fields)
        for name in names & fields.keys():
            text = json.dumps(fields[name])
            for old, new in replacements.items():
                text = text.replace(json.dumps(old), json.dumps(new))
            fields[name] = json.loads(text)
        return fields


def _strings(value: object, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, (*path, key))


def locate_senders(clean: list[Sample], bad: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """On each network that has no from_address, find the sender in extra.

    It is the value that the first bad deposit changes in its copy of a clean one.
    """
    paths = {one.network: one.sender_path for one in (*clean, *bad) if one.sender}
    for suspect, model in itertools.product(bad, clean):
        if suspect.network not in paths and (path := _changed_sender(model, suspect)):
            paths[suspect.network] = path

    def locate(one: Sample) -> Sample:
        return attrs.evolve(one, sender_path=paths.get(one.network, one.sender_path))

    return list(map(locate, clean)), list(map(locate, bad))


def _changed_sender(clean: Sample, bad: Sample) -> Path | None:
    changed = clean.differences(bad)
    for path in sorted(clean.paths(name for name in clean.extra if name in changed), key=len):
        before, after = (attrs.evolve(one, sender_path=path) for one in (clean, bad))
        if before.sender and before.senders != after.senders and changed <= before.sender_fields:
            return path
    return None


def field_names(names: Names) -> list[str]:
    """Name fields as the user's files do."""
    return sorted(name if name in FIELDS else f"extra.{name}" for name in names)
