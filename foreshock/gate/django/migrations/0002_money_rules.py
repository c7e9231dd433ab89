from typing import Any, NoReturn

from django.db import migrations, models
from django.db.migrations.exceptions import IrreversibleError

from foreshock.gate._migrations import drivers, schema2


def upgrade(apps: object, schema_editor: Any) -> None:
    connection = schema_editor.connection
    kind = drivers.Postgres if connection.vendor == "postgresql" else drivers.SQLite
    schema2.migrate(kind(connection.connection, connection.Database.paramstyle))


def refuse_to_downgrade(apps: object, schema_editor: object) -> NoReturn:
    raise IrreversibleError(
        "The gate's tables can't go back to foreshock 0.2, which would credit deposits that are "
        "now held. Fix forward, or restore a backup if nothing has been booked since."
    )


def added(name: str, field: "models.Field[Any, Any]") -> migrations.AddField:
    return migrations.AddField(model_name="case", name=name, field=field)


def indexed(name: str, *fields: str) -> migrations.AddIndex:
    return migrations.AddIndex(model_name="case", index=models.Index(fields=fields, name=name))


class Migration(migrations.Migration):
    dependencies = (("foreshock_gate", "0001_initial"),)

    operations = (
        migrations.AlterModelOptions(
            name="case",
            options={
                "default_permissions": ("view",),
                "permissions": (
                    ("requeue_case", "Can requeue a held deposit"),
                    ("rescreen_case", "Can approve a new screening of a held deposit"),
                    ("release_case", "Can approve the release of a held deposit"),
                    ("reject_case", "Can reject a held deposit"),
                    ("void_case", "Can void a held deposit"),
                    ("note_case", "Can add a note to a deposit"),
                ),
                "verbose_name": "deposit",
                "verbose_name_plural": "deposits",
            },
        ),
        # Not among the next one's `database_operations`, which `sqlmigrate` would really run.
        migrations.RunPython(upgrade, refuse_to_downgrade, hints={"model_name": "case"}),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(model_name="case", name="claim"),
                migrations.RemoveField(model_name="case", name="basis"),
                migrations.RemoveField(model_name="case", name="asked_at"),
                migrations.RemoveField(model_name="case", name="rescreened_round"),
                migrations.RemoveField(model_name="case", name="ever_rejected"),
                added("to_key", models.TextField()),
                added("customer_key", models.TextField()),
                added("from_key", models.TextField()),
                added("amount_key", models.TextField()),
                added("network_key", models.TextField()),
                added("asset_key", models.TextField()),
                added("fencing_token", models.BigIntegerField()),
                added("hold_kind", models.TextField(null=True)),
                added("failing_since", models.FloatField(null=True)),
                added("answer", models.TextField()),
                added("screened_at", models.FloatField(null=True)),
                added("was_undated", models.BooleanField()),
                added("review_key", models.TextField(null=True)),
                added("service_named_pool", models.BooleanField()),
                added("release", models.TextField(null=True)),
                added("is_flagged", models.BooleanField()),
                added("was_held", models.BooleanField()),
                added("conflicts", models.TextField()),
                added("is_taken_over", models.BooleanField()),
                indexed("foreshock_gate_payment", "tx_key", "to_key", "amount_key"),
                indexed("foreshock_gate_payee", "tx_key", "customer_key", "amount_key"),
                indexed("foreshock_gate_customer", "customer_key", "id"),
                indexed("foreshock_gate_sender", "from_key", "id"),
            ],
        ),
    )
