"""At-most-once execution of a handler, behind the API platform's four endpoints."""

from .._errors import needs_extra

with needs_extra("provider"):
    from .app import create_app
    from .database import StoreError
    from .outcomes import DefinedFailure

__all__ = ["DefinedFailure", "StoreError", "create_app"]
