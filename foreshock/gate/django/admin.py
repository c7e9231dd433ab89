"""The review desk. It has two pages, and none of the admin's own that add, edit or delete."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import connections, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods

from .conf import alias_of, load_gate
from .desk import actions, history, queue, words
from .desk.shown import Shown
from .models import Case
from .queries import now_of, rows_of

_ID = "[0-9]{1,18}"  # Fits a BIGINT.


@admin.register(Case)
class CaseAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return any(actions.may(request, action) for action in ("view", *words.ACTIONS))

    def get_urls(self) -> list[URLPattern]:
        queue, case = self._guarded(self.queue_view), self._guarded(self.case_view)
        return [
            path("", queue, name="foreshock_gate_case_changelist"),
            # For a foreign key to a case, the admin reverses this with a word in place of the id.
            path("<object_id>/", case, name="foreshock_gate_case_change"),
        ]

    def queue_view(self, request: HttpRequest) -> HttpResponse:
        gate = load_gate()
        if request.method == "POST":
            self._permitted_action(request, among=["requeue"])
            actions.requeue_all(gate, request, _selection(request, alias_of(gate)))
            return redirect(request.get_full_path())
        context = queue.context(gate, request.GET)
        context["can_requeue"] = context["any_requeueable"] and actions.may(request, "requeue")
        return self._page(request, "queue", "Deposit review queue", context)

    def case_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if not re.fullmatch(_ID, object_id):
            raise Http404("There is no such case.")
        gate = load_gate()
        cases = Case.objects.using(alias_of(gate))
        if request.method == "POST":
            action = self._permitted_action(request, among=list(words.ACTIONS))
            case = cases.filter(id=object_id).first()
            if case and actions.act(gate, request, action, case.deposit_ref):
                return redirect(request.get_full_path())

        # The row is read first, so the version in the forms is never newer than what is shown.
        if not (rows := rows_of(cases.filter(id=object_id))):
            raise Http404("There is no such case.")
        shown = Shown(rows[0], now_of(alias_of(gate)), gate.risk_levels)
        offers, twin = actions.offers(gate, request, shown.case), shown.row.duplicate_of
        twins = rows_of(cases.filter(deposit_ref=twin)) if twin else []
        context = {
            "shown": shown,
            "case": shown.case,
            "twins": [Shown(row, shown.now, gate.risk_levels) for row in twins],
            "history": history.told(gate.history(shown.row.deposit_ref)),
            "allowed": [offer for offer in offers if not offer.refusal],
            "refused": [offer for offer in offers if offer.refusal],
            "approvals": gate.approvals,
            "typed": request.POST,  # A refusal must not cost the reviewer what they wrote.
        }
        return self._page(request, "case", "Deposit review", context)

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @require_http_methods(["GET", "HEAD", "POST"])
        def checked(request: HttpRequest, **arguments: str) -> HttpResponse:
            if not self.has_view_permission(request):
                raise PermissionDenied
            return view(request, **arguments)

        guarded = self.admin_site.admin_view(checked)  # This adds the login and the CSRF check.
        for alias in connections:  # The gate commits for itself, whatever ATOMIC_REQUESTS says.
            guarded = transaction.non_atomic_requests(using=alias)(guarded)
        return guarded

    def _permitted_action(self, request: HttpRequest, among: list[str]) -> str:
        action = request.POST.get("action", "")
        if action not in among:
            raise BadRequest("This page has no such action.")
        if not actions.may(request, action):
            raise PermissionDenied
        return action

    def _page(
        self, request: HttpRequest, name: str, title: str, context: dict[str, Any]
    ) -> HttpResponse:
        request.current_app = self.admin_site.name
        site = self.admin_site.each_context(request)
        # Without the sidebar there is room for the queue. "Home" leads to the rest of the admin.
        context = site | {"title": title, "is_nav_sidebar_enabled": False} | context
        return TemplateResponse(request, f"foreshock_gate/{name}.html", context)


def _selection(request: HttpRequest, alias: str) -> list[tuple[str, int]]:
    """Read the ticked boxes, each `id:version`, as refs and versions."""
    ticked = [re.fullmatch(f"({_ID}):({_ID})", each) for each in request.POST.getlist("selected")]
    if not all(ticked) or len(ticked) > queue.PAGE + 1:  # A search can add one row.
        raise BadRequest("This is no selection from a page of the queue.")
    versions = {int(match[1]): int(match[2]) for match in ticked if match}
    refs = Case.objects.using(alias).filter(id__in=versions).values_list("id", "deposit_ref")
    return [(ref, versions[id]) for id, ref in refs.order_by("id")]
