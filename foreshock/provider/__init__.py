"""At-most-once execution of a handler, behind the API platform's four endpoints."""

from .._errors import needs_extra

with needs_extra("provider"):
    from .app import create_app
    from .outcomes import DefinedFailure
    from .store import StoreError

__all__ = ["DefinedFailure", "StoreError", "create_app"]
