# ruff: noqa: RUF012
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("deposit_ref", models.TextField()),
                ("request", models.TextField()),
                ("tx_key", models.TextField(null=True)),
                ("transfer_index", models.BigIntegerField(null=True)),
                ("received_at", models.FloatField()),
                ("version", models.BigIntegerField()),
                ("claim", models.BigIntegerField()),
                ("state", models.TextField()),
                ("next_step", models.TextField(null=True)),
                ("cause", models.TextField(null=True)),
                ("basis", models.TextField(null=True)),
                ("due_at", models.FloatField(null=True)),
                ("round", models.BigIntegerField()),
                ("asked_at", models.FloatField(null=True)),
                ("rescreened_round", models.BigIntegerField()),
                ("reviewed_at", models.FloatField(null=True)),
                ("risk_level", models.TextField(null=True)),
                ("pool", models.TextField(null=True)),
                ("coverage_degraded", models.BooleanField()),
                ("ever_rejected", models.BooleanField()),
                ("approvals", models.TextField()),
                ("duplicate_of", models.TextField(null=True)),
                ("adopted_as", models.TextField(null=True)),
            ],
            options={
                "db_table": "foreshock_gate_cases",
                "permissions": (
                    ("requeue_case", "Can requeue a held deposit"),
                    ("rescreen_case", "Can approve a new screening of a held deposit"),
                    ("release_case", "Can approve the release of a held deposit"),
                    ("reject_case", "Can reject a held deposit"),
                    ("void_case", "Can void a held deposit"),
                ),
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(
                        fields=["tx_key", "transfer_index"], name="foreshock_gate_transfer"
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["due_at"],
                        name="foreshock_gate_due",
                    ),
                    models.Index(
                        condition=models.Q(("next_step__isnull", False)),
                        fields=["received_at", "id"],
                        name="foreshock_gate_open",
                    ),
                    models.Index(
                        condition=models.Q(("next_step__isnull", False)),
                        fields=["next_step", "received_at", "id"],
                        name="foreshock_gate_step",
                    ),
                    models.Index(
                        condition=models.Q(("next_step__isnull", False)),
                        fields=["next_step", "cause", "risk_level", "received_at", "due_at", "id"],
                        name="foreshock_gate_desk",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("state", "REJECTED"), ("state", "VOID"), _connector="OR"
                        ),
                        fields=["state", "id"],
                        name="foreshock_gate_rare",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("deposit_ref",), name="foreshock_gate_ref")
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("deposit_ref", models.TextField()),
                ("at", models.FloatField()),
                ("kind", models.TextField()),
                ("record", models.TextField()),
            ],
            options={
                "db_table": "foreshock_gate_events",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["deposit_ref"], name="foreshock_gate_history"),
                    models.Index(fields=["at", "id"], name="foreshock_gate_export"),
                ],
            },
        ),
    ]
