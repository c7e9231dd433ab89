from django.contrib import admin
from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from foreshock.gate.django.admin import CaseAdmin
from foreshock.gate.django.conf import load_gate
from foreshock.gate.django.models import Case
from tests.gate.service import deposit


def webhook(request):
    return HttpResponse(load_gate().handle(deposit()).state)


@transaction.non_atomic_requests
@transaction.non_atomic_requests(using="postgres")
def exempt_webhook(request):
    return webhook(request)


staff = admin.AdminSite("staff")
staff.register(Case, CaseAdmin)

urlpatterns = [
    path("staff/", staff.urls),
    path("admin/", admin.site.urls),
    path("webhook/", webhook),
    path("exempt/", exempt_webhook),
]
