"""The gate's tables. `foreshock/gate/_store.py` says what each column means.

Only the gate writes to them. Times are seconds since the epoch, so USE_TZ can't move them.
"""

from django.db import models

IS_OPEN = models.Q(next_step__isnull=False)


class Case(models.Model):
    id = models.BigAutoField(primary_key=True)
    deposit_ref = models.TextField()
    # Text, since jsonb respells numbers, and a retry must send the very same bytes.
    request = models.TextField()
    tx_key = models.TextField(null=True)
    transfer_index = models.BigIntegerField(null=True)
    received_at = models.FloatField()
    version = models.BigIntegerField()
    claim = models.BigIntegerField()
    state = models.TextField()
    next_step = models.TextField(null=True)
    cause = models.TextField(null=True)
    basis = models.TextField(null=True)
    due_at = models.FloatField(null=True)
    round = models.BigIntegerField()
    asked_at = models.FloatField(null=True)
    rescreened_round = models.BigIntegerField()
    reviewed_at = models.FloatField(null=True)
    risk_level = models.TextField(null=True)
    pool = models.TextField(null=True)
    coverage_degraded = models.BooleanField()
    ever_rejected = models.BooleanField()
    approvals = models.TextField()
    duplicate_of = models.TextField(null=True)
    adopted_as = models.TextField(null=True)

    class Meta:
        db_table = "foreshock_gate_cases"
        default_permissions = ("view",)
        permissions = (
            ("requeue_case", "Can requeue a held deposit"),
            ("rescreen_case", "Can approve a new screening of a held deposit"),
            ("release_case", "Can approve the release of a held deposit"),
            ("reject_case", "Can reject a held deposit"),
            ("void_case", "Can void a held deposit"),
        )
        constraints = (models.UniqueConstraint(fields=["deposit_ref"], name="foreshock_gate_ref"),)
        indexes = (
            models.Index(fields=["tx_key", "transfer_index"], name="foreshock_gate_transfer"),
            # These hold no settled case, so a long past slows nothing.
            models.Index(
                fields=["due_at"],
                name="foreshock_gate_due",
                condition=models.Q(due_at__isnull=False),
            ),
            models.Index(
                fields=["received_at", "id"], name="foreshock_gate_open", condition=IS_OPEN
            ),
            models.Index(
                fields=["next_step", "received_at", "id"],
                name="foreshock_gate_step",
                condition=IS_OPEN,
            ),
            # The desk counts and ranks a large backlog from this alone, without reading the table.
            models.Index(
                fields=["next_step", "cause", "risk_level", "received_at", "due_at", "id"],
                name="foreshock_gate_desk",
                condition=IS_OPEN,
            ),
            # These two states are rare, so the desk's filter would read the whole table for them.
            models.Index(
                fields=["state", "id"],
                name="foreshock_gate_rare",
                condition=models.Q(state="REJECTED") | models.Q(state="VOID"),
            ),
        )

    def __str__(self) -> str:
        return self.deposit_ref


class Event(models.Model):
    id = models.BigAutoField(primary_key=True)
    deposit_ref = models.TextField()
    at = models.FloatField()
    kind = models.TextField()
    record = models.TextField()

    class Meta:
        db_table = "foreshock_gate_events"
        default_permissions = ()
        indexes = (
            models.Index(fields=["deposit_ref"], name="foreshock_gate_history"),
            models.Index(fields=["at", "id"], name="foreshock_gate_export"),
        )
