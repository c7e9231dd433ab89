"""The gate's tables. `foreshock/gate/_row.py` says what each column means.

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
    to_key = models.TextField()
    customer_key = models.TextField()
    from_key = models.TextField()
    amount_key = models.TextField()
    network_key = models.TextField()
    asset_key = models.TextField()
    received_at = models.FloatField()
    version = models.BigIntegerField()
    fencing_token = models.BigIntegerField()
    state = models.TextField()
    hold_kind = models.TextField(null=True)
    next_step = models.TextField(null=True)
    cause = models.TextField(null=True)
    due_at = models.FloatField(null=True)
    failing_since = models.FloatField(null=True)
    round = models.BigIntegerField()
    answer = models.TextField()
    screened_at = models.FloatField(null=True)
    was_undated = models.BooleanField()
    review_key = models.TextField(null=True)
    risk_level = models.TextField(null=True)
    pool = models.TextField(null=True)
    service_named_pool = models.BooleanField()
    coverage_degraded = models.BooleanField()
    approvals = models.TextField()
    release = models.TextField(null=True)
    reviewed_at = models.FloatField(null=True)
    is_flagged = models.BooleanField()
    was_held = models.BooleanField()
    duplicate_of = models.TextField(null=True)
    conflicts = models.TextField()
    adopted_as = models.TextField(null=True)
    is_taken_over = models.BooleanField()

    class Meta:
        db_table = "foreshock_gate_cases"
        verbose_name = "deposit"
        verbose_name_plural = "deposits"
        default_permissions = ("view",)
        permissions = (
            ("requeue_case", "Can requeue a held deposit"),
            ("rescreen_case", "Can approve a new screening of a held deposit"),
            ("release_case", "Can approve the release of a held deposit"),
            ("reject_case", "Can reject a held deposit"),
            ("void_case", "Can void a held deposit"),
            ("note_case", "Can add a note to a deposit"),
        )
        constraints = (models.UniqueConstraint(fields=["deposit_ref"], name="foreshock_gate_ref"),)
        indexes = (
            # These three find twins, however many transfers a transaction has.
            models.Index(fields=["tx_key", "transfer_index"], name="foreshock_gate_transfer"),
            models.Index(fields=["tx_key", "to_key", "amount_key"], name="foreshock_gate_payment"),
            models.Index(
                fields=["tx_key", "customer_key", "amount_key"], name="foreshock_gate_payee"
            ),
            # These two are for `find`.
            models.Index(fields=["customer_key", "id"], name="foreshock_gate_customer"),
            models.Index(fields=["from_key", "id"], name="foreshock_gate_sender"),
            # These indexes leave finished cases out, so they stay small however many there are.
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
