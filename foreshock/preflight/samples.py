"""The user's deposits, and those that the preflight makes from them. There is no I/O here."""

import json
from collections.abc import Iterator
from typing import Any, Self

import attrs

from .._deposit import FIELDS, Deposit
from .._request_body import encode_request
from .spelling import form_of, spelled_like

Names = frozenset[str]


@attrs.frozen
class Sample:
    """A deposit to send under new refs."""

    label: str  # Tells the user where it came from, such as "clean line 2".
    ref: str  # The ref in the user's file. It is never sent, but new refs are made to resemble it.
    fields: dict[str, Any]  # The request body, without deposit_ref.
    origin: "Sample | None" = None  # The bad deposit whose sender it was given.

    @classmethod
    def of(cls, label: str, deposit: Deposit) -> Self:
        fields = json.loads(deposit.to_json())
        del fields["deposit_ref"]
        return cls(label, deposit.deposit_ref, fields)

    def deposit(self, ref: str) -> Deposit:
        return Deposit.from_json(encode_request(self.fields | {"deposit_ref": ref}))

    @property
    def sender(self) -> str | None:
        return self.fields.get("from_address")

    @property
    def network(self) -> str | None:
        return self.fields.get("network")

    @property
    def extra(self) -> list[str]:
        return [name for name in self.fields if name not in FIELDS]

    @property
    def sender_fields(self) -> Names:
        """from_address, and the fields of extra that repeat it under the service's own names."""
        quoted = json.dumps(self.sender)
        copies = [name for name in self.extra if quoted in json.dumps(self.fields[name])]
        return frozenset(["from_address", *copies] if self.sender else ["from_address"])

    @property
    def sender_lists(self) -> list[str]:
        """The fields of extra that list the sender, and so may list further ones."""
        lists = {name: value for name, value in self.fields.items() if isinstance(value, list)}
        return [name for name, value in lists.items() if self.sender and self.sender in value]

    @property
    def senders(self) -> list[str]:
        further = [item for name in self.sender_lists for item in self.fields[name]]
        return list(dict.fromkeys(one for one in [self.sender, *further] if isinstance(one, str)))

    def texts(self, names: Names) -> set[str]:
        """Return each string in these fields, at any depth."""
        return set(_strings([self.fields.get(name) for name in names]))

    def forms(self, names: Names) -> set[str]:
        return set(map(form_of, self.texts(names)))

    def differences(self, other: "Sample") -> Names:
        names = self.fields.keys() | other.fields.keys()
        return frozenset(name for name in names if self.fields.get(name) != other.fields.get(name))

    def with_sender(self, sender: str, origin: "Sample") -> "Sample":
        """Give it one of the senders of `origin`, in its own sender's letter case if possible."""
        label = f"{self.label} with {origin._name_of(sender)}"
        if self.sender is None:
            return Sample(label, self.ref, self.fields | {"from_address": sender}, origin)
        spelling = spelled_like(sender, self.sender) or sender
        if spelling != sender:
            label += " in the clean file's letter case"
        fields = self._replace(self.sender_fields, {self.sender: spelling})
        return Sample(label, self.ref, fields, origin)

    def without_sender(self, names: Names) -> "Sample":
        """Leave out the sender, and any other fields through which the service finds it."""
        dropped = self.sender_fields | names
        fields = {name: value for name, value in self.fields.items() if name not in dropped}
        return Sample(f"{self.label} with no sender", self.ref, fields)

    def with_blank_sender(self, blank: str) -> "Sample":
        fields = self._replace(self.sender_fields, {self.sender or "": blank})
        kind = "a blank" if blank else "an empty"
        return Sample(f"{self.label} with {kind} sender", self.ref, fields)

    def with_further_sender(self, sender: str, origin: "Sample", name: str) -> "Sample":
        label = f"{self.label} with {origin._name_of(sender)} added to extra.{name}"
        return Sample(label, self.ref, self.fields | {name: [*self.fields[name], sender]}, origin)

    def _name_of(self, sender: str) -> str:
        senders = [one.lower() for one in self.senders]  # It may have been respelled.
        which = f"sender {senders.index(sender.lower()) + 1}" if len(senders) > 1 else "the sender"
        return f"{which} of {self.label}"

    def with_another_amount(self) -> "Sample":
        amount = "2" if self.fields.get("amount") == "1" else "1"
        fields = self.fields | {"amount": amount}
        return Sample(f"{self.label} with another amount", self.ref, fields)

    def respelled(self, names: Names, spellings: dict[str, str], case: str) -> "Sample":
        return Sample(f"{self.label} in {case} case", self.ref, self._replace(names, spellings))

    def _replace(self, names: Names, replacements: dict[str, str]) -> dict[str, Any]:
        """Return the fields, with whole strings replaced at any depth in the named ones."""
        fields = dict(self.fields)
        for name in names & fields.keys():
            text = json.dumps(fields[name])
            for old, new in replacements.items():
                text = text.replace(json.dumps(old), json.dumps(new))
            fields[name] = json.loads(text)
        return fields


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def field_names(names: Names) -> list[str]:
    """Name fields as the user's files do."""
    return sorted(name if name in FIELDS else f"extra.{name}" for name in names)
