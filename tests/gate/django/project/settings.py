import os
import secrets
import tempfile

from tests.gate.django.books import database_settings


class ToNowhere:
    """A router like one for read replicas. Any query of the gate's that asks it will fail."""

    def db_for_read(self, model, **hints):
        return "nowhere" if model._meta.app_label == "foreshock_gate" else None

    db_for_write = db_for_read


_name = f"foreshock_django_{secrets.token_hex(6)}"
_file = os.path.join(tempfile.gettempdir(), f"{_name}.db")
DATABASES = {"default": database_settings(f"sqlite:///{_file}") | {"TEST": {"NAME": _file}}}
if _server := os.environ.get("FORESHOCK_TEST_POSTGRES"):
    DATABASES["postgres"] = database_settings(_server) | {"TEST": {"NAME": _name}}
for _database in DATABASES.values():
    _database["ATOMIC_REQUESTS"] = True

DATABASE_ROUTERS = [ToNowhere()]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
AUTH_USER_MODEL = "project.Officer"
TIME_ZONE = "Asia/Taipei"
USE_THOUSAND_SEPARATOR = True
FORESHOCK_GATE = "tests.gate.django.project.gate"  # A fixture puts it there.

INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "messages", "sessions")),
    "foreshock.gate.django",
    "tests.gate.django.project",
]
MIGRATION_MODULES = dict.fromkeys(("admin", "auth", "contenttypes", "sessions", "project"))
SECRET_KEY = "for tests"
ROOT_URLCONF = "tests.gate.django.project.urls"
STATIC_URL = "static/"
# There is no CSRF middleware, so the desk has to make that check itself.
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_processors = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _processors},
    }
]
