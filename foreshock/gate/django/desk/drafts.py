"""Keeping what was typed. Every form that was not carried out comes back as a `Draft`.

It comes back in the answer to its POST. If the user must log in first, it waits in the session.
"""

from collections.abc import Callable
from typing import Self

import attrs
from django.contrib import messages
from django.contrib.admin import AdminSite
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import redirect
from django.views.decorators.csrf import csrf_exempt

from . import forms

View = Callable[..., HttpResponse]


@attrs.frozen
class Draft:
    action: str = ""
    reason: str = ""
    pool: str = ""
    ticked: list[int] = attrs.Factory(list)  # The ids of cases.

    @classmethod
    def posted(cls, request: HttpRequest) -> Self:
        action = request.POST.get("action", "")
        return cls(
            action=action,
            reason=request.POST.get(f"{action}-reason", ""),
            pool=request.POST.get(f"{action}-pool", ""),
            ticked=list(forms.ticks(request.POST)),
        )


def draft_of(request: HttpRequest) -> Draft:
    """Return what the page must fill in again. It is empty if there is nothing."""
    if request.method == "POST":
        return Draft.posted(request)
    if (waiting := request.session.pop(_key(request), None)) is None:
        return Draft()
    operator, fields = waiting
    if operator != forms.operator_of(request):
        messages.error(request, "Nothing was done, because the form was another user's.")
        return Draft()
    messages.error(
        request,
        "Nothing was done, because your session had expired. "
        "What you entered is kept below. Check the page, and send it again.",
    )
    return Draft(**fields)


def admin_view(site: AdminSite, view: View) -> View:
    """As `site.admin_view`, but a form that outlived its session is kept, and not just refused."""
    protected = site.admin_view(view)  # This checks the login and the CSRF token.

    # The middleware would make the same two checks sooner, and lose the form.
    @login_not_required
    @csrf_exempt
    def keeping(request: HttpRequest, **arguments: str) -> HttpResponse:
        draft = Draft.posted(request)
        # Only a page of ours has a stamp, so a stranger can't put anything into a session.
        stamp = forms.Stamp.read(request.POST.get(f"{draft.action}-stamp", ""))
        if stamp is None or (site.has_permission(request) and _has_csrf_token(request, view)):
            return protected(request, **arguments)
        request.session[_key(request)] = stamp.operator, attrs.asdict(draft)
        return redirect(request.get_full_path())

    return keeping


def _has_csrf_token(request: HttpRequest, view: View) -> bool:
    # A login in another tab replaces the token.
    return CsrfViewMiddleware(view).process_view(request, view, (), {}) is None


def _key(request: HttpRequest) -> str:
    return f"foreshock_draft:{request.path}"
