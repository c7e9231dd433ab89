"""The review desk. It has two pages, and none of the admin's own that add, edit or delete."""

import logging
import re
from collections.abc import Callable
from typing import Any

from django import db
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods

from ..._telemetry import describe_error, emit
from .._store import sqlstate
from .conf import alias_of, load_gate
from .desk import actions, case_page, drafts, forms, queue_page, words
from .models import Case

logger = logging.getLogger("foreshock.gate")

_BULK_ACTIONS = {"requeue": actions.requeue_ticked, "rescreen": actions.rescreen_cause}
_NO_SUCH_TABLE_OR_COLUMN = ("42P01", "42703")  # PostgreSQL's codes. SQLite has only a message.


@admin.register(Case)
class CaseAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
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
        gate = load_gate()
        if request.method == "POST":
            action = _posted_action(request, among=list(_BULK_ACTIONS))
            if not forms.may(request, action):
                return self._forbidden(request, action)
            if _BULK_ACTIONS[action](gate, request):
                return redirect(request.get_full_path())
        context = queue_page.context(gate, request, drafts.draft_of(request))
        return self._page(request, "queue", "Deposit review queue", context)

    def case_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        gate = load_gate()
        cases = Case.objects.using(alias_of(gate))
        case = cases.filter(id=object_id).first() if re.fullmatch(forms.ID, object_id) else None
        if case is None:
            raise Http404("There is no such case.")
        if request.method == "POST":
            action = _posted_action(request, among=list(words.ACTIONS))
            if not forms.may(request, action):
                return self._forbidden(request, action)
            if actions.act_on_case(gate, request, action, case.deposit_ref):
                return redirect(request.get_full_path())
        context = case_page.context(gate, request, case.deposit_ref, drafts.draft_of(request))
        return self._page(request, "case", "Deposit review", context)

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "HEAD", "POST"])
        def checked(request: HttpRequest, **arguments: str) -> HttpResponse:
            if not self.has_view_permission(request):
                return self._forbidden(request, "view")
            try:
                return view(request, **arguments)
            except db.Error as error:
                emit(logger, logging.ERROR, "The desk's database raised %s", describe_error(error))
                problem = words.NOT_MIGRATED if _is_unmigrated(error) else words.NO_DATABASE
                return self._problem(request, problem, status=503)
            except RuntimeError as error:
                if not _is_unmigrated(error.__cause__):  # The store explains such an error.
                    raise
                emit(logger, logging.ERROR, "%s", error)
                return self._problem(request, words.NOT_MIGRATED, status=503)

        guarded = drafts.admin_view(self.admin_site, checked)
        for alias in db.connections:  # The gate commits for itself, whatever ATOMIC_REQUESTS says.
            guarded = db.transaction.non_atomic_requests(using=alias)(guarded)
        return guarded

    def _forbidden(self, request: HttpRequest, action: str) -> HttpResponse:
        return self._problem(request, words.no_permission(action), status=403)

    def _problem(self, request: HttpRequest, problem: words.Words, status: int) -> HttpResponse:
        """Make a page that needs no database, and still has the messages and what was typed."""
        context = {
            "problem": problem,
            "draft": drafts.Draft.posted(request),
            "can_view": self.has_view_permission(request),
        }
        response = self._page(request, "problem", problem.title, context)
        response.status_code = status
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


def _is_unmigrated(error: BaseException | None) -> bool:
    if not isinstance(error, db.Error):
        return False
    if sqlstate(error) in _NO_SUCH_TABLE_OR_COLUMN:
        return True
    return str(error).startswith(("no such table", "no such column"))


def _posted_action(request: HttpRequest, among: list[str]) -> str:
    action = request.POST.get("action", "")
    if action not in among:
        raise BadRequest("This page has no such action.")
    return action
