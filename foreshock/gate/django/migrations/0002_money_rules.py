from django.db import migrations, models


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
        migrations.RenameField(
            model_name="case",
            old_name="claim",
            new_name="fencing_token",
        ),
        migrations.RenameField(
            model_name="case",
            old_name="basis",
            new_name="hold_kind",
        ),
        migrations.RemoveField(
            model_name="case",
            name="asked_at",
        ),
        migrations.RemoveField(
            model_name="case",
            name="ever_rejected",
        ),
        migrations.RemoveField(
            model_name="case",
            name="rescreened_round",
        ),
        migrations.AddField(
            model_name="case",
            name="amount_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="answer",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="asset_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="conflicts",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="customer_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="failing_since",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="from_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="is_flagged",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="is_taken_over",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="network_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="release",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="review_key",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="screened_at",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="service_named_pool",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="to_key",
            field=models.TextField(default=""),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="was_held",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="case",
            name="was_undated",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                fields=["tx_key", "to_key", "amount_key"], name="foreshock_gate_payment"
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                fields=["tx_key", "customer_key", "amount_key"], name="foreshock_gate_payee"
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["customer_key", "id"], name="foreshock_gate_customer"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["from_key", "id"], name="foreshock_gate_sender"),
        ),
    )
