"""The review desk. It has two pages, and none of the admin's own that add, edit or delete."""

import functools
import logging
import re
from collections.abc import Callable, Collection
from typing import Any

import attrs
from django import db
from django.contrib import admin, messages
from django.contrib.sessions.backends.base import UpdateError
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_http_methods

from ..._telemetry import describe_error, emit
from .. import Gate
from .._db.faults import has_code
from .conf import alias_of, load_gate
from .desk import actions, case_page, drafts, forms, queue_page, words
from .models import Case

logger = logging.getLogger("foreshock.gate")

_BULK_ACTIONS = ("requeue", "rescreen")
_NO_SUCH_TABLE_OR_COLUMN = ("42P01", "42703")  # PostgreSQL's codes. SQLite has only a message.


@admin.register(Case)
class CaseAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """The review desk. Register it with the model `Case` to put the desk on an `AdminSite`."""

    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return any(forms.may(request, action) for action in ("view", *words.ACTIONS))

    def get_urls(self) -> list[URLPattern]:
        return [
            path("", self._guarded(self.queue_view), name="foreshock_gate_case_changelist"),
            # For a foreign key to a case, the admin reverses this with a word in place of the id.
            path("<object_id>/", self._guarded(self.case_view), name="foreshock_gate_case_change"),
        ]

    def queue_view(self, request: HttpRequest) -> HttpResponse:
        """Show the queue, or carry out one of its forms."""
        gate = load_gate()
        if _is_action(request):
            return self._act(request, _BULK_ACTIONS, lambda: actions.act_on_many(gate, request))
        context = queue_page.context(gate, request, _draft(gate, request))
        return self._page(request, "queue", "Deposit review queue", context)

    def case_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        """Show a case, or carry out one of its forms."""
        gate = load_gate()
        cases = Case.objects.using(alias_of(gate))
        case = cases.filter(id=object_id).first() if re.fullmatch(forms.ID, object_id) else None
        if case is None:
            raise Http404("There is no such case.")
        ref = case.deposit_ref
        if _is_action(request):
            act = functools.partial(actions.act_on_case, gate, request, case)
            return self._act(request, words.ACTIONS, act, ref)
        context = case_page.context(gate, request, ref, _draft(gate, request, ref))
        return self._page(request, "case", "Deposit review", context)

    def _act(
        self,
        request: HttpRequest,
        offered: Collection[str],
        act: Callable[[], actions.Reply],
        ref: str | None = None,
    ) -> HttpResponse:
        action = request.POST.get("action", "")
        if action not in offered:
            raise BadRequest("This page has no such action.")
        if forms.may(request, action):
            reply = act()
        else:
            reply = actions.Reply(words.no_permission(action).text, drafts.Draft.posted(request))
        return _answer(request, attrs.evolve(reply, message=words.about(ref, reply.message)))

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "HEAD", "POST"])
        def permitted(request: HttpRequest, **arguments: str) -> HttpResponse:
            if not self.has_view_permission(request):
                return self._forbidden(request)
            return view(request, **arguments)

        logged_in = drafts.admin_view(self.admin_site, permitted)

        # This wraps the login check too, since sessions and users may be in the failing database.
        @functools.wraps(logged_in)
        def guarded(request: HttpRequest, **arguments: str) -> HttpResponse:
            try:
                return logged_in(request, **arguments)
            except db.Error as error:
                return _outage(error, *_rescued(request))
            except RuntimeError as error:
                if not _is_unmigrated(error.__cause__):  # The store explains such an error.
                    raise
                return _outage(error, *_rescued(request))

        exempt: drafts.View = guarded
        for alias in db.connections:  # The gate commits for itself, whatever ATOMIC_REQUESTS says.
            exempt = db.transaction.non_atomic_requests(using=alias)(exempt)
        return exempt

    def _forbidden(self, request: HttpRequest) -> HttpResponse:
        """Answer a user who may not see the desk."""
        if _is_action(request):
            return _answer(
                request, actions.Reply("Nothing was done.", drafts.Draft.posted(request))
            )
        problem = words.no_permission("view")
        if drafts.is_copy(request):
            draft = drafts.if_own(request, drafts.Draft.posted(request))
        else:
            draft = drafts.take(request)
        context = {"problem": problem, "unplaced": draft.outside([])}
        response = self._page(request, "problem", problem.title, context)
        response.status_code = 403
        return response

    def _page(
        self, request: HttpRequest, name: str, title: str, context: dict[str, Any]
    ) -> HttpResponse:
        request.current_app = self.admin_site.name
        # Both requests of a double click may have left their message.
        distinct = {str(message): message for message in messages.get_messages(request)}
        frame = {
            "title": title,
            "messages": list(distinct.values()),
            "is_nav_sidebar_enabled": False,  # The queue needs the room.
        }
        context = self.admin_site.each_context(request) | frame | context
        return TemplateResponse(request, f"foreshock_gate/{name}.html", context)


def _is_action(request: HttpRequest) -> bool:
    return request.method == "POST" and not drafts.is_copy(request)


def _draft(gate: Gate, request: HttpRequest, ref: str | None = None) -> drafts.Draft:
    """Return what a page must fill in again, from the tab's copy or else from the session."""
    if drafts.is_copy(request):
        return drafts.if_own(request, actions.not_carried_out(gate, request), ref)
    return drafts.take(request, ref)


def _answer(request: HttpRequest, reply: actions.Reply) -> HttpResponse:
    """Answer a form with a redirect to its page, which shows the reply."""
    try:
        response = drafts.redirect_with(request, reply.draft, forms.operator_of(request))
    except (db.Error, UpdateError) as error:  # The user must still hear what was done.
        return _outage(error, [reply.message], reply.draft)
    level = messages.SUCCESS if reply.is_success else messages.ERROR
    messages.add_message(request, level, reply.message)
    return response


def _rescued(request: HttpRequest) -> tuple[list[str], drafts.Draft]:
    """Return the messages to show and what was typed, as far as they can still be read."""
    if request.method == "POST":
        return ["Nothing was saved this time."], drafts.Draft.posted(request)
    try:
        draft = drafts.take(request)
        return [str(message) for message in messages.get_messages(request)], draft
    except db.Error:
        return [], drafts.Draft()


def _outage(error: Exception, said: list[str], draft: drafts.Draft) -> HttpResponse:
    """Make a page without the admin's frame, which would look up the user in the database."""
    is_explained = isinstance(error, RuntimeError)  # The store's own message says what to run.
    problem = error if is_explained else describe_error(error)
    emit(logger, logging.ERROR, "The desk's database failed: %s", problem)
    is_unmigrated = is_explained or _is_unmigrated(error)
    context = {
        "problem": words.NOT_MIGRATED if is_unmigrated else words.NO_DATABASE,
        "said": said,
        "unplaced": draft.outside([]),
    }
    response = HttpResponse(render_to_string("foreshock_gate/outage.html", context), status=503)
    add_never_cache_headers(response)
    return response


def _is_unmigrated(error: BaseException | None) -> bool:
    if not isinstance(error, db.Error):
        return False
    if has_code(error, _NO_SUCH_TABLE_OR_COLUMN):
        return True
    return str(error).startswith(("no such table", "no such column"))
