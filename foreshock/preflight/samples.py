"""The user's deposits, and those that the preflight makes from them. There is no I/O here."""

import json
import re
from typing import Any, Self

import attrs

from .._deposit import FIELDS, Deposit
from .._request_body import encode_request

Names = frozenset[str]

_HEX_ADDRESS = re.compile(r"(?<=0x)[0-9a-fA-F]{40}(?![0-9a-fA-F])")


@attrs.frozen
class Sample:
    """A request body without its ref. `label` tells the user where it came from."""

    label: str
    fields: dict[str, Any]
    origin: "Sample | None" = None  # The bad deposit whose sender it has borrowed.

    @classmethod
    def of(cls, label: str, deposit: Deposit) -> Self:
        fields = json.loads(deposit.to_json())
        del fields["deposit_ref"]
        return cls(label, fields)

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

    def differences(self, other: "Sample") -> Names:
        names = self.fields.keys() | other.fields.keys()
        return frozenset(name for name in names if self.fields.get(name) != other.fields.get(name))

    def with_sender(self, sender: str, origin: "Sample") -> "Sample":
        fields = self.fields | {"from_address": sender}
        for name in self.sender_fields - {"from_address"}:
            text = json.dumps(fields[name]).replace(json.dumps(self.sender), json.dumps(sender))
            fields[name] = json.loads(text)
        return Sample(f"{self.label} with {origin._name_of(sender)}", fields, origin)

    def with_further_sender(self, sender: str, origin: "Sample", name: str) -> "Sample":
        label = f"{self.label} with {origin._name_of(sender)} added to extra.{name}"
        return Sample(label, self.fields | {name: [*self.fields[name], sender]}, origin)

    def _name_of(self, sender: str) -> str:
        senders = self.senders
        which = f"sender {senders.index(sender) + 1}" if len(senders) > 1 else "the sender"
        return f"{which} of {self.label}"

    def with_another_amount(self) -> "Sample":
        amount = "2" if self.fields.get("amount") == "1" else "1"
        return Sample(f"{self.label} with another amount", self.fields | {"amount": amount})

    def respellings(self) -> list["Sample"]:
        """Return it with its hex addresses in each letter case that it doesn't have already."""
        text = json.dumps(self.fields)
        spellings = {
            "lower": _HEX_ADDRESS.sub(lambda digits: digits[0].lower(), text),
            "upper": _HEX_ADDRESS.sub(lambda digits: digits[0].upper(), text),
        }
        return [
            Sample(f"{self.label} in {case} case", json.loads(spelling))
            for case, spelling in spellings.items()
            if spelling != text
        ]


def field_names(names: Names) -> list[str]:
    """Name fields as the user's files do."""
    return sorted(name if name in FIELDS else f"extra.{name}" for name in names)
