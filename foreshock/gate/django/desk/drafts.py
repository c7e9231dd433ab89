"""Keeping what was typed and not carried out, as a `Draft` in the session.

A form is answered with a redirect even when it is refused, since a browser can't go back to the
answer to a POST. The next view of that page fills the draft in. The redirect adds `?draft=1`
to the address, so Back and Reload fill the draft in again. A later visit to the page has no such
parameter, and starts with empty forms.

The session has one draft for each of a few pages, so `desk.js` gives each tab a copy of its own.
After Back or Reload it posts that copy. The answer is the page with the copy filled in, and nothing
is stored. The browser's own refilling is turned off, as it would put old text into a form with a
new stamp.

Kept text always keeps its stamp, so it acts only on what its writer saw. If something has changed
since, the form says what, and has a tick box that sends a new stamp for that one request. A refusal
renews no stamp, because after a double click nobody has read it.
"""

from collections.abc import Callable, Collection
from typing import Any, Self

import attrs
from django.contrib import messages
from django.contrib.admin import AdminSite
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import redirect
from django.utils.encoding import escape_uri_path
from django.views.decorators.csrf import csrf_exempt

from . import forms, words

View = Callable[..., HttpResponse]

PARAMETER = "draft"
_SESSION_KEY = "foreshock_drafts"
_MOST_PAGES = 5  # A session keeps the drafts of only so many pages.


@attrs.frozen
class Form:
    """One action's form, as a page shows it."""

    action: str
    stamp: str
    reason: str
    changes: str = ""  # What has changed since it was filled in, without a last full stop.
    new_stamp: str = ""  # For someone who has read `changes`.
    is_told: bool = False  # A message on the same page tells `changes`.


@attrs.frozen(kw_only=True)
class Draft:
    action: str = ""  # The action that was sent.
    reasons: dict[str, str] = attrs.Factory(dict)  # By action.
    pool: str = ""
    ticked: list[int] = attrs.Factory(list)  # The ids of cases.
    # The signed stamps, by action. While a stamp is kept, the form applies only to the cases as
    # the user first saw them.
    stamps: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def posted(cls, request: HttpRequest) -> Self:
        """Read all that was entered into the page that sent this request."""
        sent = request.POST.get("action", "")
        typed = {action: request.POST.get(f"{action}-reason", "") for action in words.ACTIONS}
        reasons = {action: reason for action, reason in typed.items() if reason.strip()}
        ticked = forms.ticks(request.POST)
        used = {sent, *reasons, "requeue" if ticked else ""}
        in_use = [action for action in words.ACTIONS if action in used]
        return cls(
            action=sent,
            reasons=reasons,
            pool=request.POST.get("reject-pool", "") if "reject" in in_use else "",
            ticked=ticked,
            stamps={action: request.POST.get(f"{action}-stamp", "") for action in in_use},
        )

    def restamped(self, stamp: forms.Stamp) -> Self:
        return attrs.evolve(self, stamps=self.stamps | {stamp.action: stamp.signed()})

    def done(self) -> Self:
        """Return what is left once the action that was sent has been carried out."""
        return type(self)(
            reasons={name: text for name, text in self.reasons.items() if name != self.action},
            pool="" if self.action == "reject" else self.pool,
            ticked=[] if self.action == "requeue" else self.ticked,
            stamps={name: stamp for name, stamp in self.stamps.items() if name != self.action},
        )

    def past(self, note: forms.Stamp) -> Self:
        """Let the other forms pass the user's own note, which has raised the version by one."""
        draft = self
        raised = {id: version + 1 for id, version in note.versions.items()}
        for kept in map(self.kept_stamp, self.stamps):
            if kept and kept.versions == note.versions:
                draft = draft.restamped(attrs.evolve(kept, versions=raised))
        return draft

    def kept_stamp(self, action: str) -> forms.Stamp | None:
        return forms.Stamp.read(self.stamps.get(action, ""))

    def form(self, stamp: forms.Stamp, changes_since: Callable[[forms.Stamp], str]) -> Form:
        """Fill in the form that has this new stamp."""
        reason = self.reasons.get(stamp.action, "")
        kept = self.kept_stamp(stamp.action)
        if kept is None:
            # A new SECRET_KEY makes a stamp unreadable. A withdrawal needs no confirmation.
            if stamp.action in self.stamps and stamp.action != "withdraw":
                unreadable = self.stamps[stamp.action]
                return Form(stamp.action, unreadable, reason, words.UNKNOWN_CHANGES, stamp.signed())
            return Form(stamp.action, stamp.signed(), reason)
        has_ticks = stamp.action == "requeue" and self.ticked
        old = stamp.continuing(kept, self.ticked if has_ticks else stamp.versions)
        new = attrs.evolve(stamp, form_id=kept.form_id)  # So older copies can tell that it is done.
        return Form(stamp.action, old.signed(), reason, changes_since(old), new.signed())

    def outside(self, offered: Collection[str]) -> list[Form]:
        """List what was typed into forms that the page no longer has."""
        gone = [action for action in self.reasons if action not in offered]
        return [Form(action, self.stamps[action], self.reasons[action]) for action in gone]


def redirect_with(
    request: HttpRequest, draft: Draft, operator: str, *, has_expired: bool = False
) -> HttpResponse:
    """Send the browser back to the page, which will show `draft` to `operator`."""
    before = request.session.get(_SESSION_KEY, [])
    page = _address(request)
    stored = [each for each in before if each["page"] != page]
    has_draft = draft != Draft()
    if has_draft:
        entry = {
            "page": page,
            "operator": operator,
            "has_expired": has_expired,
            "is_new": True,
            "fields": attrs.asdict(draft),
        }
        stored.append(entry)
    if stored != before:
        request.session[_SESSION_KEY] = stored[-_MOST_PAGES:]
        request.session.save()  # Now, so that the desk and not a middleware meets any error.
    return redirect(_address(request, is_marked=has_draft))


def is_copy(request: HttpRequest) -> bool:
    """Say whether `desk.js` sent this after Back or Reload. Such a request only shows the page."""
    return "keep" in request.POST


def if_own(request: HttpRequest, copy: Draft, ref: str | None = None) -> Draft:
    """Return a tab's copy if this user typed it, and else an empty draft."""
    writers = {stamp.operator for stamp in map(copy.kept_stamp, copy.stamps) if stamp}
    if writers == {forms.operator_of(request)}:
        return copy
    if writers:
        messages.error(request, words.about(ref, words.ANOTHER_USERS))
    return Draft()


def _address(request: HttpRequest, *, is_marked: bool = False) -> str:
    """Return the page's address. It has the filters, so that each list keeps its own draft."""
    query = request.GET.copy()
    query.pop(PARAMETER, None)
    if is_marked:
        query[PARAMETER] = "1"
    path = escape_uri_path(request.path)
    return f"{path}?{query.urlencode()}" if query else path


def take(request: HttpRequest, ref: str | None = None) -> Draft:
    """Return what the page must fill in again, which may be nothing. `ref` is the page's case."""
    stored: list[dict[str, Any]] = request.session.get(_SESSION_KEY, [])
    entry = next((each for each in stored if each["page"] == _address(request)), None)
    if entry is None or not (entry["is_new"] or PARAMETER in request.GET):
        return Draft()

    is_own = entry["operator"] == forms.operator_of(request)
    if entry["is_new"]:
        entry["is_new"] = False
        request.session[_SESSION_KEY] = stored
        if not is_own:
            messages.error(request, words.about(ref, words.ANOTHER_USERS))
        elif entry["has_expired"]:
            messages.error(request, words.about(ref, words.EXPIRED))
    return Draft(**entry["fields"]) if is_own else Draft()


def admin_view(site: AdminSite, view: View) -> View:
    """As `site.admin_view`, but a form that outlived its session is kept, and not just refused."""
    protected = site.admin_view(view)  # This checks the login and the CSRF token.

    # Django's middleware would check the login and the token first, and the form would be lost.
    # These two decorators leave both checks to `protected`.
    @login_not_required
    @csrf_exempt
    def keeping(request: HttpRequest, **arguments: str) -> HttpResponse:
        # Only a page of ours has a stamp, so a stranger can't put anything into a session.
        stamp = forms.stamp_of(request.POST, request.POST.get("action", ""))
        if stamp is None or (site.has_permission(request) and _has_csrf_token(request, view)):
            return protected(request, **arguments)
        return redirect_with(request, Draft.posted(request), stamp.operator, has_expired=True)

    return keeping


def _has_csrf_token(request: HttpRequest, view: View) -> bool:
    # A login in another tab replaces the token.
    return CsrfViewMiddleware(view).process_view(request, view, (), {}) is None
