# ruff: noqa: RUF012
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("deposit_ref", models.TextField(unique=True)),
                ("account", models.TextField()),
                ("asset", models.TextField()),
                ("amount", models.TextField()),
            ],
            options={
                "verbose_name_plural": "entries",
            },
        ),
    ]
