"""The setting FORESHOCK_GATE, and the system check of what it names."""

from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import router
from django.utils.module_loading import import_string

from .. import Gate
from .store import DjangoStore, UnsupportedDatabase


def load_gate() -> Gate:
    path = getattr(settings, "FORESHOCK_GATE", None)
    if not isinstance(path, str):
        raise ImproperlyConfigured(
            "Set FORESHOCK_GATE to the dotted path of your Gate, such as 'ledger.gate.gate'."
        )
    try:
        gate = import_string(path)
    except ImportError as error:
        raise ImproperlyConfigured(f"FORESHOCK_GATE can't be imported: {error}") from error
    if not isinstance(gate, Gate) or not isinstance(gate.store, DjangoStore):
        raise ImproperlyConfigured(
            f"FORESHOCK_GATE must name a Gate whose store is a DjangoStore, and {path} is not one."
        )
    return gate


def alias_of(gate: Gate) -> str:
    assert isinstance(gate.store, DjangoStore)
    return gate.store.using


def check_gate(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        alias = alias_of(load_gate())
    except ImproperlyConfigured as error:
        return [checks.Error(str(error), id="foreshock_gate.E001")]
    except UnsupportedDatabase as error:
        return [checks.Error(str(error), id="foreshock_gate.E002")]
    models = apps.get_app_config("foreshock_gate").get_models()
    if not all(router.allow_migrate_model(alias, model) for model in models):
        message = f"A database router keeps the gate's tables out of its database, {alias!r}."
        hint = f"Have allow_migrate() accept the app 'foreshock_gate' on {alias!r}."
        return [checks.Error(message, hint, id="foreshock_gate.E003")]
    return []
