from django.apps import AppConfig
from django.core import checks

from .conf import check_gate


class GateConfig(AppConfig):
    name = "foreshock.gate.django"
    label = "foreshock_gate"
    verbose_name = "Deposit review"

    def ready(self) -> None:
        checks.register(check_gate, self.label)
