"""One preflight: which deposits are sent, in what order, and how an outage is reported."""

from collections.abc import Callable, Collection
from itertools import chain

from . import access, idempotency, loopholes, notes, screening
from .answers import Answer
from .probe import Outage, Probe
from .proofs import (
    BLANK_SENDERS,
    Proofs,
    find_proofs,
    most_listed_swaps,
    names_no_sender,
    proved_fields,
    respellings,
    sender_swaps,
    with_listed_senders,
    without_senders,
)
from .report import ACCEPTABLE, MUSTS, NOTES, Finding, Report, Status, worst
from .samples import Sample, field_names, locate_senders
from .spelling import CASES

# The calls whose number doesn't depend on the files: the key under two headers, a wrong key, two
# replays, two rounds, two other bodies, and a pair sent at once.
_OTHER_CALLS = 2 + 1 + 2 + 2 + 2 + 2
# The checks that take a stop as proof after the clean deposits were first sent.
_REST_ON_A_STOP = ("sender", "next_round", "other_body", "in_flight", "letter_case", "no_sender")
_SANDBOX_REQUEST_ID = "req_sandbox_"
_ACCEPTED = "You have said that your ledger closes this way past the screening."


class Preflight:
    """Plans the deposits and makes the client, so that a bad setting shows before `run`."""

    def __init__(
        self,
        connect: access.Connect,
        key: str,
        header: str | None,
        clean: list[Sample],
        bad: list[Sample],
    ) -> None:
        self._connect = connect
        self._key = key
        self._header = header
        self._clean, self._bad = locate_senders(clean, bad)
        self._swaps = sender_swaps(self._clean, self._bad)
        self._client = connect(key, header)
        self._findings: dict[str, Finding] = {}
        self._proofs: Proofs = {}
        self._credited: list[Sample] = []
        self._stopped: list[Sample] = []
        self._acceptable: set[str] = set()

    @property
    def most_screenings(self) -> int:
        """How many deposits it sends at most, not counting retries."""
        suspects = self._bad + [sample for swaps in self._swaps.values() for sample in swaps]
        respelled = len(CASES) * len(respellings(self._clean, suspects))
        # Each clean deposit goes as it is, with no sender, and again at the end. One on each
        # network also goes with each blank sender.
        networks = {sample.network for sample in self._clean}
        clean = 3 * len(self._clean) + len(BLANK_SENDERS) * len(networks)
        listed = most_listed_swaps(self._clean, suspects)
        return clean + listed + len(suspects) + respelled + _OTHER_CALLS

    def run(
        self,
        on_answer: Callable[[], object],
        on_wait: Callable[[float], object],
        accept: Collection[str] = (),
    ) -> Report:
        """`accept` names the checks whose way past the screening the user's ledger closes."""
        probe = Probe(self._client, on_answer, on_wait)
        unchecked = Finding(Status.NO_EVIDENCE, "Not checked, as the key got no verdict.")
        try:
            self._check(probe)
        except Outage as outage:
            seen = f"Not checked: the run stopped after {outage.answer.outcome}."
            unchecked = Finding(Status.NO_EVIDENCE, seen, outage.answer.advice)
        for name in self._acceptable.intersection(accept):
            if (finding := self._findings[name]).status is not Status.PASSED:
                self._findings[name] = Finding(Status.ACCEPTED, finding.seen, _ACCEPTED)
        if verdicts := [answer for answer in probe.answers if answer.has_verdict]:
            self._findings["echo"] = notes.note_echo(verdicts)
            self._findings["request_id"] = notes.note_request_id(verdicts)
            self._findings["reasons"] = notes.note_reasons(verdicts)
            self._findings["latency"] = notes.note_latency(verdicts)
        ids = [answer.decision.request_id or "" for answer in probe.answers]
        return Report(
            {name: self._findings.get(name, unchecked) for name in MUSTS}
            | {name: self._findings[name] for name in NOTES if name in self._findings},
            proved_fields=field_names(proved_fields(self._proofs)),
            rehearsal=any(request_id.startswith(_SANDBOX_REQUEST_ID) for request_id in ids),
        )

    def _check(self, probe: Probe) -> None:
        sample = self._clean[0]
        self._findings["key"], header = access.find_header(
            probe, self._connect, self._key, self._header, sample
        )
        if not probe.answers[-1].has_verdict:
            return
        clean, stopped = self._check_screening(probe)
        self._check_idempotency(probe, clean, stopped)
        acceptable = self._check_loopholes(probe, stopped)
        if doubt := screening.check_still_credited(probe, self._credited):
            for name in _REST_ON_A_STOP:
                self._findings[name] = worst([self._findings[name], doubt])
        else:
            self._acceptable = acceptable
        # This check is last, since a service may lock out a host that sends a wrong key.
        wrong_client = self._connect(access.wrong_key(self._key), header)
        self._findings["wrong_key"] = access.check_wrong_key(probe, wrong_client, sample)

    def _check_screening(self, probe: Probe) -> tuple[Answer, Answer | None]:
        """Return the answers that the later checks build on: a clean one and a stopped one."""
        key_answer = probe.answers[-1]
        # Send the clean deposits last. This exposes a service that stops any deposit that it has
        # seen before, or every deposit after the first few.
        bad = self._ask_each(probe, "bad", self._bad, screening.check_bad)
        swaps = {location: list(map(probe.ask, some)) for location, some in self._swaps.items()}
        clean = self._ask_each(probe, "clean", self._clean, screening.check_clean)

        stopped = [answer for answer in chain(bad, *swaps.values()) if answer.stopped]
        self._credited = [answer.sample for answer in clean if answer.says_credit]
        self._stopped = [answer.sample for answer in stopped]
        self._proofs = find_proofs(self._credited, self._stopped)
        self._findings["fields"] = notes.note_fields(self._proofs, self._clean + self._bad)
        with_listed, unmatched = with_listed_senders(self._credited, self._stopped)
        others = list(map(probe.ask, with_listed))
        self._findings["sender"] = screening.check_sender(
            swaps, self._credited, self._stopped, others, unmatched
        )

        first = next((answer for answer in clean if answer.says_credit), key_answer)
        nearest = min(
            stopped,
            key=lambda answer: len(answer.sample.differences(first.sample)),
            default=None,
        )
        return first, nearest

    def _ask_each(
        self,
        probe: Probe,
        name: str,
        deposits: list[Sample],
        check: Callable[[list[Answer]], Finding],
    ) -> list[Answer]:
        answers = []
        try:
            for sample in deposits:
                answers.append(probe.ask(sample))
        except Outage:
            # Report a failure among the answers so far. To pass, the check needs all of them.
            if answers and (partial := check(answers)).status is not Status.PASSED:
                self._findings[name] = partial
            raise
        self._findings[name] = check(answers)
        return answers

    def _check_idempotency(self, probe: Probe, clean: Answer, stopped: Answer | None) -> None:
        bad = stopped.sample if stopped else None
        self._findings["replay"] = idempotency.check_replay(
            probe, [clean, stopped] if stopped else [clean]
        )
        self._findings["next_round"] = idempotency.check_next_round(probe, clean, bad)
        self._findings["other_body"] = idempotency.check_other_body(
            probe, clean, bad or self._bad[0]
        )

    def _check_loopholes(self, probe: Probe, stopped: Answer | None) -> set[str]:
        """Return the checks whose way past the screening the user's ledger could close."""
        respelled = list(chain(*respellings(self._credited, self._stopped)))
        own = loopholes.check_own_spelling(probe, respelled)
        finding = own or loopholes.check_letter_case(probe, self._clean, respelled)
        self._findings["letter_case"] = finding
        self._findings["in_flight"] = loopholes.check_in_flight(probe, stopped)
        nameless = without_senders(self._swaps, self._credited, self._stopped)
        credits = {one.sample.label: one for one in probe.answers if one.says_credit}
        earlier = [one for one in credits.values() if names_no_sender(one.sample, self._swaps)]
        self._findings["no_sender"] = loopholes.check_no_sender(probe, nameless, earlier)
        return {*ACCEPTABLE} - {"letter_case"} if own else {*ACCEPTABLE}
