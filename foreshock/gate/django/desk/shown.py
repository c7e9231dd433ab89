"""One case, as both pages show it."""

import functools
import json
from datetime import datetime

import attrs

from ...._decision import NextStep
from ..._case import Case, case_of, utc
from ..._row import HoldKind, Row, State
from ..._rules.actions import ALLOWED, Action
from . import words


@attrs.frozen
class Shown:
    row: Row
    now: float
    risk_levels: tuple[str, ...]

    @functools.cached_property
    def case(self) -> Case:
        return case_of(self.row)

    @property
    def amount(self) -> str:
        amount = self.case.deposit.amount
        return "" if amount is None else f"{amount:,f}"

    @property
    def status(self) -> words.Words:
        return words.STEPS.get(self.case.next_step) or words.STATES[self.case.state]

    @property
    def state(self) -> words.Words:
        return words.STATES[self.case.state]

    @property
    def tone(self) -> str:
        """The CSS class of the status."""
        return (self.row.next_step or self.row.state).lower()

    @property
    def why(self) -> words.Words:
        return words.cause(self.case.cause, screened=self.row.hold_kind is HoldKind.REVIEW)

    @property
    def risk(self) -> str:
        """The level, or a word for its absence where the queue ranks by it."""
        is_ranked = self.case.next_step is NextStep.REVIEW
        return self.case.risk_level or ("unrated" if is_ranked else "")

    @property
    def is_severe(self) -> bool:
        """Whether its level is in the upper half of the gate's, or unknown."""
        lower = self.risk_levels[: len(self.risk_levels) // 2]
        return self.case.state is State.HELD and self.case.risk_level not in lower

    @property
    def age(self) -> float:
        return self.now - self.row.received_at

    @property
    def next_try(self) -> datetime | None:
        return None if self.row.due_at is None else utc(max(self.row.due_at, self.now))

    @property
    def can_be_requeued(self) -> bool:
        return Action.REQUEUE in ALLOWED[self.row.hold_kind]

    @property
    def approvers(self) -> str:
        return ", ".join(approval.operator for approval in self.case.approvals)

    @property
    def approved_pool(self) -> str | None:
        """The pool that the approvals so far name."""
        return next((pool for _, _, pool in json.loads(self.row.approvals)), None)

    @property
    def fields(self) -> list[tuple[str, str]]:
        deposit = self.case.deposit
        named = {
            "Ref": deposit.deposit_ref,
            "Customer": deposit.customer_ref,
            "Amount": self.amount or None,
            "Asset": deposit.asset,
            "Network": deposit.network,
            "From": deposit.from_address,
            "To": deposit.to_address,
            "Transaction": deposit.tx_hash,
            "Transfer no.": deposit.transfer_index,
            "Memo": deposit.memo,
        }
        fields = [(name, str(value)) for name, value in named.items() if value is not None]
        for name, value in (deposit.extra or {}).items():
            text = json.dumps(value, ensure_ascii=False, default=str)
            fields.append((name, value if isinstance(value, str) else text))
        return fields
