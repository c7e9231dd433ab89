"""What the desk's forms send.

A control's name says which action or case it belongs to, as in `void-reason` or `tick-12`. After
Back, a browser refills controls by name, and would otherwise move a tick to another deposit.
"""

import re
from typing import Any, Self

import attrs
from django import forms
from django.core import signing
from django.core.exceptions import BadRequest
from django.http import HttpRequest, QueryDict

from ..._checks import MAX_TEXT

ID = "[0-9]{1,18}"  # Fits a BIGINT.

_SALT = "foreshock.gate.desk"
_RELOAD = "The form was out of date. Please send it again."


@attrs.frozen
class Stamp:
    """For whom and when a page was made. Each of its forms sends this back, signed."""

    operator: str
    shown_at: float  # On the database's clock, as events are.

    def signed(self) -> str:
        return signing.dumps([self.operator, self.shown_at], salt=_SALT)

    @classmethod
    def read(cls, signed: str) -> Self | None:
        try:
            return cls(*signing.loads(signed, salt=_SALT))
        except signing.BadSignature:
            return None


class ReasonForm(forms.Form):
    stamp = forms.CharField(error_messages={"required": _RELOAD})
    reason = forms.CharField(max_length=MAX_TEXT, error_messages={"required": "Give a reason."})

    def clean_stamp(self) -> Stamp:
        if (stamp := Stamp.read(self.cleaned_data["stamp"])) is None:
            raise forms.ValidationError(_RELOAD)
        return stamp


class CauseForm(ReasonForm):
    cause = forms.CharField(strip=False, error_messages={"required": "Choose a cause."})


class CaseForm(ReasonForm):
    # Required: without it the gate would act on the case as it is now, which nobody has seen.
    version = forms.IntegerField(error_messages={"required": _RELOAD})


class RejectForm(CaseForm):
    pool = forms.CharField(max_length=MAX_TEXT, error_messages={"required": "Name a pool."})


def ticks(posted: QueryDict) -> dict[int, int]:
    """Read the ticked boxes: each case's id, with the version that the queue showed."""
    versions = {}
    for name in posted:
        if tick := re.fullmatch(f"tick-({ID})", name):
            version = str(posted[name])
            if not re.fullmatch(ID, version):
                raise BadRequest("This is no selection from a page of the queue.")
            versions[int(tick[1])] = int(version)
    return versions


def operator_of(request: HttpRequest) -> str:
    return str(request.user.get_username()).strip()  # It may be a number or a UUID.


def may(request: HttpRequest, action: str) -> bool:
    """Say whether the user has the permission for an action, or for `view`."""
    if action == "withdraw":
        return any(may(request, each) for each in ("rescreen", "release", "reject"))
    user: Any = request.user  # The admin needs its users to have permissions.
    return bool(user.has_perm(f"foreshock_gate.{action}_case"))
