"""The gate as a Django app: its tables, `manage.py foreshock`, and a review desk in the admin."""

from ..._errors import needs_extra

with needs_extra("django"):
    from .store import DjangoStore

__all__ = ["DjangoStore"]
