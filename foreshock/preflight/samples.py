"""The user's deposits, and those that the preflight makes from them. There is no I/O here."""

import json
import re
from collections import defaultdict
from typing import Any, Self

import attrs

from .._deposit import FIELDS, Deposit
from .._request_body import encode_request

# The bad file may begin with deposits that are bad for another reason than their sender.
SENDERS_TO_TRY = 3

Names = frozenset[str]
# The fields that are shown to be read, and the stopped deposit that shows it.
Proofs = dict[Names, "Sample"]

_HEX_ADDRESS = re.compile(r"(?<=0x)[0-9a-fA-F]{40}(?![0-9a-fA-F])")


@attrs.frozen
class Sample:
    """A request body without its ref. `label` tells the user where it came from."""

    label: str
    fields: dict[str, Any]
    origin: str | None = None  # The label of the deposit whose sender it has borrowed.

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
    def sender_fields(self) -> Names:
        """from_address, and the fields of extra that repeat it under the service's own names."""
        extra = [name for name in self.fields if name not in FIELDS]
        if not self.sender:
            # Then the service must find the sender in extra, or on the chain.
            return frozenset(["from_address", "tx_hash", *extra])
        quoted = json.dumps(self.sender)
        copies = [name for name in extra if quoted in json.dumps(self.fields[name])]
        return frozenset(["from_address", *copies])

    @property
    def sender_lists(self) -> list[str]:
        """The fields of extra that list the sender, and so may list further ones."""
        lists = {name: value for name, value in self.fields.items() if isinstance(value, list)}
        return [name for name, value in lists.items() if self.sender and self.sender in value]

    def differences(self, other: "Sample") -> Names:
        names = self.fields.keys() | other.fields.keys()
        return frozenset(name for name in names if self.fields.get(name) != other.fields.get(name))

    def with_sender_of(self, other: "Sample") -> "Sample":
        fields = self.fields | {"from_address": other.sender}
        if self.sender:
            old, new = json.dumps(self.sender), json.dumps(other.sender)
            for name in self.sender_fields:
                fields[name] = json.loads(json.dumps(self.fields[name]).replace(old, new))
        origin = other.origin or other.label
        return Sample(f"{self.label} with the sender of {origin}", fields, origin)

    def with_further_sender_of(self, other: "Sample", name: str) -> "Sample":
        label = f"{self.label} with the sender of {other.label} added to extra.{name}"
        return Sample(label, self.fields | {name: [*self.fields[name], other.sender]})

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


def find_proofs(credited: list[Sample], stopped: list[Sample]) -> Proofs:
    """Find each field, or each set of sender fields, that alone set a stopped deposit apart."""
    found: Proofs = {}
    for clean in credited:
        sender_fields = clean.sender_fields if clean.sender else frozenset()
        for bad in stopped:
            names = clean.differences(bad)
            if len(names) == 1 or (names and names <= sender_fields):
                found.setdefault(names, bad)
    return found


def proved_fields(proofs: Proofs) -> Names:
    return frozenset(name for names in proofs if len(names) == 1 for name in names)


def sender_swaps(clean: list[Sample], bad: list[Sample]) -> dict[Names, list[Sample]]:
    """Map each place where the clean deposits name a sender to deposits that can prove it read.

    Those are clean deposits with a bad one's sender. None is needed where the files have a pair.
    """
    places: defaultdict[Names, list[Sample]] = defaultdict(list)
    for sample in [sample for sample in clean if sample.sender] or clean:
        for place in (sample.sender_fields, *(frozenset([name]) for name in sample.sender_lists)):
            places[place].append(sample)
    known = {None, "", *(sample.sender for sample in clean)}
    suspects = list({one.sender: one for one in bad if one.sender not in known}.values())
    pairs = find_proofs(clean, bad)
    return {
        place: [] if any(names <= place for names in pairs) else _swaps(place, hosts, suspects)
        for place, hosts in places.items()
    }


def _swaps(place: Names, hosts: list[Sample], suspects: list[Sample]) -> list[Sample]:
    by_network = {host.network: host for host in reversed(hosts)}
    # On another network, an address could be refused for its form alone.
    fitting = [suspect for suspect in suspects if suspect.network in by_network]
    swaps = []
    for suspect in (fitting or suspects)[:SENDERS_TO_TRY]:
        host = by_network.get(suspect.network, hosts[0])
        if "from_address" in place:
            swaps.append(host.with_sender_of(suspect))
        else:
            swaps.append(host.with_further_sender_of(suspect, *place))
    return swaps


def with_listed_senders(credited: list[Sample], stopped: list[Sample]) -> list[Sample]:
    """Give each credited deposit a sender that is proved to be listed on its network.

    A service may skip the screening for small amounts, or for an asset that it doesn't know.
    """
    hosts = [sample for sample in credited if sample.sender]
    listed = {}
    for clean in hosts:
        sender_fields = clean.sender_fields
        for bad in stopped:
            if bad.sender and {"from_address"} <= clean.differences(bad) <= sender_fields:
                listed[bad.network] = bad
    swaps = [one.with_sender_of(listed[one.network]) for one in hosts if one.network in listed]
    known = [bad.fields for bad in stopped]
    return [swap for swap in swaps if swap.fields not in known]


def field_names(names: Names) -> list[str]:
    """Name fields as the user's files do."""
    return sorted(name if name in FIELDS else f"extra.{name}" for name in names)
