"""Which fields the service is shown to read, and which deposits could show it. No I/O.

A stopped deposit proves that a field is read if it differs from a credited one in that field
alone. The sender's field and its copies in extra count as one field.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import attrs

from .samples import Names, Sample
from .spelling import CASES, form_of, in_case, in_each_case, spelled_like

# The bad file may begin with deposits that are bad for another reason than their sender.
SENDERS_TO_TRY = 5
BLANK_SENDERS = ("", " ")
# Where the files name no sender, the service must find it on the chain.
ON_THE_CHAIN = frozenset(["tx_hash"])

# Each proved field, and the stopped deposit that proves it.
Proofs = dict[Names, Sample]


@attrs.frozen
class SenderLocation:
    """Fields that name a sender on one network. The service must read at least one of them."""

    network: str | None
    names: Names
    field: str  # The one to name in the report.
    is_further: bool = False  # Whether it is a list, which must be read past the first sender.

    def proof(self, credited: list[Sample], stopped: list[Sample]) -> Names | None:
        """Return the fewest of these fields that are proved to be read on this network."""
        local = [sample for sample in credited if sample.network == self.network]
        found = [
            names
            for names, clean, bad in _pairs(local, stopped)
            if names <= self.names
            and (not self.is_further or clean.sender == bad.sender)
            # with_listed_senders checks the form of a sender. A hash's form is checked here.
            and (clean.sender or _have_one_form(names, clean, bad))
        ]
        return min(found, key=len, default=None)


@attrs.frozen
class Respelling:
    """A stopped deposit with its listed address in another letter case."""

    sample: Sample
    case: str
    is_own: bool  # Whether the clean file, and so the user's ledger, writes addresses that way.


def find_proofs(credited: list[Sample], stopped: list[Sample]) -> Proofs:
    found: Proofs = {}
    for names, _, bad in _pairs(credited, stopped):
        found.setdefault(names, bad)
    return found


def proved_fields(proofs: Proofs) -> Names:
    return frozenset(name for names in proofs if len(names) == 1 for name in names)


def sender_swaps(clean: list[Sample], bad: list[Sample]) -> dict[SenderLocation, list[Sample]]:
    """Map each set of fields that names a sender to clean deposits with a bad one's sender there.

    None is needed where the files have such a pair themselves.
    """
    known = {sender for sample in clean for sender in sample.senders}
    suspects: dict[str, Sample] = {}
    # Of a deposit's several senders, any may be the listed one, so those are tried last.
    for sample in sorted(bad, key=lambda sample: len(sample.senders)):
        for sender in sample.senders:
            if sender not in known:
                suspects.setdefault(sender, sample)
    return {
        location: [] if location.proof(clean, bad) else _swaps(location, base, suspects)
        for location, base in _locations(clean, bad).items()
    }


def with_listed_senders(
    credited: list[Sample], stopped: list[Sample]
) -> tuple[list[Sample], list[Sample]]:
    """Give each credited deposit a sender of the same form that is proved to be listed.

    A service may skip the screening for small amounts, or for an asset that it doesn't know.
    It may also match each of its lists in another way, so the first deposit of each form is given
    every such sender.

    Return the new deposits, and the credited ones for which no listed sender has the form.
    """
    listed = _listed_senders(credited, stopped)
    known = [bad.fields for bad in stopped]
    swaps = []
    unmatched = []
    forms = set()
    for clean in credited:
        if not clean.sender or clean.network not in listed:
            continue
        origins = listed[clean.network]
        senders = [one for one in origins if spelled_like(one, clean.sender)]
        if not senders:
            unmatched.append(clean)
        form = clean.network, form_of(clean.sender)
        for sender in senders[:1] if form in forms else senders:
            swap = clean.with_sender(sender, origins[sender])
            if swap.fields not in known:
                swaps.append(swap)
        forms.add(form)
    return swaps, unmatched


def most_listed_swaps(clean: list[Sample], suspects: list[Sample]) -> int:
    """How many deposits `with_listed_senders` can make, whichever of these get their verdict."""
    listed = _listed_senders(clean, suspects)
    forms = {(one.network, form_of(one.sender)) for one in clean if one.sender}
    return len(clean) + sum(max(len(listed[network]) - 1, 0) for network, _ in forms)


def names_no_sender(sample: Sample, locations: Iterable[SenderLocation]) -> bool:
    """Whether it gives the service neither a sender nor a way to find one on the chain."""
    on_chain = any(one.network == sample.network and one.names == ON_THE_CHAIN for one in locations)
    return not (sample.texts(ON_THE_CHAIN) if on_chain else (sample.sender or "").strip())


def has_listed_sender(sample: Sample, credited: list[Sample], stopped: list[Sample]) -> bool:
    """Whether one of its senders is proved to be listed on its network."""
    listed = _listed_senders(credited, stopped)[sample.network]
    return not _caseless(listed).isdisjoint(_caseless(sample.senders))


def _caseless(addresses: Iterable[str]) -> set[str]:
    return {in_each_case(address).get("lower", address) for address in addresses}


def respellings(credited: list[Sample], stopped: list[Sample]) -> list[list[Respelling]]:
    """For each network, field and form of address, write one proof in its other letter cases."""
    known = [text for bad in stopped for text in sorted(bad.texts(frozenset(bad.fields)))]
    found: dict[object, list[Respelling]] = {}
    for changed, clean, bad in _pairs(credited, stopped):
        names = changed - {"tx_hash"}  # A hash is hex too, but is on no list of addresses.
        addresses = {one for one in bad.texts(names) - clean.texts(names) if in_each_case(one)}
        kind = bad.network, names, frozenset(map(form_of, addresses))
        if not addresses or found.get(kind):
            continue
        local = [one for one in credited if one.network == bad.network]
        own_forms = {form for one in local for form in one.forms(names | one.sender_fields)}
        found[kind] = []
        for case in CASES:
            spellings = {one: in_case(one, case, known) for one in addresses}
            if new := {*spellings.values()} - addresses:
                is_own = any(form_of(one) in own_forms for one in new)
                found[kind].append(Respelling(bad.respelled(names, spellings, case), case, is_own))
    return list(found.values())


def without_senders(
    locations: Iterable[SenderLocation], credited: list[Sample], stopped: list[Sample]
) -> list[Sample]:
    """Return each credited deposit with no sender, and one on each network with blank ones."""
    proved: dict[str | None, Names] = defaultdict(frozenset)
    for location in locations:
        proved[location.network] |= location.proof(credited, stopped) or frozenset()
    known = [clean for clean in credited if clean.sender or proved[clean.network]]
    examples = {clean.network: clean for clean in reversed(known) if clean.sender}
    return [
        *(clean.without_sender(proved[clean.network]) for clean in known),
        *(one.with_blank_sender(blank) for one in examples.values() for blank in BLANK_SENDERS),
    ]


def _listed_senders(
    credited: list[Sample], stopped: list[Sample]
) -> dict[str | None, dict[str, Sample]]:
    """Map each network to the senders that alone stopped a deposit, each with that deposit."""
    listed: dict[str | None, dict[str, Sample]] = defaultdict(dict)
    for names, clean, bad in _pairs(credited, stopped):
        new = {*bad.senders} - {*clean.senders}
        if len(new) == 1 and names <= clean.sender_fields:
            listed[bad.network].setdefault(new.pop(), bad.origin or bad)
    return listed


def _pairs(credited: list[Sample], stopped: list[Sample]) -> Iterator[tuple[Names, Sample, Sample]]:
    for clean in credited:
        sender_fields = clean.sender_fields
        for bad in stopped:
            names = clean.differences(bad)
            if len(names) == 1 or (names and names <= sender_fields):
                yield names, clean, bad


def _have_one_form(names: Names, clean: Sample, bad: Sample) -> bool:
    return bool(clean.forms(names)) and clean.forms(names) == bad.forms(names)


def _locations(clean: list[Sample], bad: list[Sample]) -> dict[SenderLocation, Sample]:
    """Find each set of fields that names a sender, with the first clean deposit that uses it."""
    has_sender = {sample.network for sample in (*clean, *bad) if sample.sender}
    locations: dict[SenderLocation, Sample] = {}
    # Newly mined coins have no sender, so skip them where other deposits have one.
    named = {sample.network for sample in clean if sample.sender}
    for sample in (one for one in clean if one.sender or one.network not in named):
        network = sample.network
        if network in has_sender:
            options = [SenderLocation(network, sample.sender_fields, sample.sender_field)]
            for name in sample.sender_lists:
                options.append(SenderLocation(network, frozenset([name]), name, is_further=True))
        else:
            options = [SenderLocation(network, ON_THE_CHAIN, "tx_hash")]
        for location in options:
            locations.setdefault(location, sample)
    return locations


def _swaps(location: SenderLocation, base: Sample, suspects: dict[str, Sample]) -> list[Sample]:
    local = [(sender, bad) for sender, bad in suspects.items() if bad.network == location.network]
    chosen = (local or list(suspects.items()))[:SENDERS_TO_TRY]
    if location.names == ON_THE_CHAIN:
        return []
    if location.is_further:
        return [base.with_further_sender(sender, bad, location.field) for sender, bad in chosen]
    return [base.with_sender(sender, bad) for sender, bad in chosen]
