"""What the desk's forms send.

A page has one form for each action. In HTML they share one `<form>`, so that sending one of them
loses nothing that was typed into another.

A control's name says which action or case it belongs to, as in `void-reason` or `tick-12`.
"""

import re
import secrets
from collections.abc import Collection
from typing import Any, Self

import attrs
from django import forms
from django.core import signing
from django.http import HttpRequest, QueryDict

from ..._arguments import MAX_TEXT
from .twins import Seen

ID = "[0-9]{1,18}"  # Fits a BIGINT.
OUT_OF_DATE = "The form was out of date. Please check the page, and send it again."
TOO_LONG = "Shorten the text to %(limit_value)d characters. It has %(show_value)d."

_SALT = "foreshock.gate.desk.stamp"
_REASON_TOO_LONG = f"{TOO_LONG} Any line break counts as two."


def new_form_id() -> str:
    return secrets.token_hex(12)


@attrs.frozen(kw_only=True)
class Stamp:
    """A form's identity, and what its page showed. The form sends it back, signed.

    The form applies only to the cases in `versions`, and only while they have those versions.
    Each action raises its case's version, so no form can act twice. The action's event stores
    `form_id`, which lets a second request find out what the first one did.
    """

    form_id: str = attrs.Factory(new_form_id)
    action: str
    operator: str
    shown_at: float  # By the database's clock, so that it can be compared with events.
    versions: dict[int, int]  # By the id of the case.
    cause: str | None = None  # What the holds of a bulk rescreen have in common.
    twins: Seen | None = None  # None if the action doesn't depend on the case's twins.

    def signed(self) -> str:
        fields = attrs.asdict(self) | {"versions": list(self.versions.items())}
        return signing.dumps(fields, salt=_SALT, compress=True)

    @classmethod
    def read(cls, signed: str) -> Self | None:
        try:
            fields = signing.loads(signed, salt=_SALT)
        except signing.BadSignature:
            return None
        return cls(**fields | {"versions": dict(fields["versions"])})

    def continuing(self, kept: Self, chosen: Collection[int]) -> Self:
        """Return this stamp with the id of `kept`, and with what its page showed of `chosen`.

        A form that is filled in again then still notices what has changed since the user first
        saw those cases.
        """
        before = {id: version for id, version in kept.versions.items() if id in chosen}
        versions = {id: before.get(id, version) for id, version in self.versions.items()}
        return attrs.evolve(
            self, form_id=kept.form_id, shown_at=kept.shown_at, versions=versions, twins=kept.twins
        )


class ReasonForm(forms.Form):
    reason = forms.CharField(
        max_length=MAX_TEXT,
        error_messages={"required": "Give a reason.", "max_length": _REASON_TOO_LONG},
    )


class RejectForm(ReasonForm):
    pool = forms.CharField(max_length=MAX_TEXT, error_messages={"required": "Name a pool."})


def stamp_of(posted: QueryDict, action: str) -> Stamp | None:
    """Return the stamp that an action is sent with, unless the desk didn't make it for that action.

    A ticked box sends a newer stamp. Nothing else reads that one, so it is never kept.
    """
    stamp = Stamp.read(posted.get(f"{action}-confirmed") or posted.get(f"{action}-stamp", ""))
    return stamp if stamp and stamp.action == action else None


def ticks(posted: QueryDict) -> list[int]:
    """List the ids of the cases that are ticked."""
    return [int(tick[1]) for name in posted if (tick := re.fullmatch(f"tick-({ID})", name))]


def operator_of(request: HttpRequest) -> str:
    return str(request.user.get_username()).strip()  # It may be a number or a UUID.


def may(request: HttpRequest, action: str) -> bool:
    """Say whether the user has the permission for an action, or for `view`."""
    if action == "withdraw":
        return may(request, "void") or may_withdraw_anything(request)
    user: Any = request.user  # The admin needs its users to have permissions.
    return bool(user.has_perm(f"foreshock_gate.{action}_case"))


def may_withdraw_anything(request: HttpRequest) -> bool:
    """Say whether the user may withdraw more than the approvals of a void."""
    return any(may(request, each) for each in ("rescreen", "release", "reject"))
