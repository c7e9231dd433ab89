from django.db import models


class Entry(models.Model):
    """Money posted to a customer's account, or to a pool."""

    id = models.BigAutoField(primary_key=True)
    deposit_ref = models.TextField(unique=True)  # A second guard against posting twice.
    account = models.TextField()
    asset = models.TextField()
    amount = models.TextField()  # SQLite would round a DecimalField to 15 digits.

    class Meta:
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return self.deposit_ref
