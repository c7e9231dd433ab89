"""Making outside text safe to keep."""

import re

_MARK = "[redacted]"


class Redactor:
    """Removes secrets from text, and returns text that any log or database accepts."""

    def __init__(self, *secrets: str | None) -> None:
        self._secrets = sorted((secret for secret in secrets if secret), key=len, reverse=True)
        self._escaped = "|".join("".join(map(_spellings, secret)) for secret in self._secrets)

    def __call__(self, text: str) -> str:
        return storable(self.secrets_only(text))

    def if_text(self, value: object) -> str | None:
        return self(value) if isinstance(value, str) else None

    def secrets_only(self, text: str) -> str:
        if self._secrets and ("\\" in text or "%" in text):
            text = re.sub(self._escaped, _MARK, text)
        for secret in self._secrets:
            text = text.replace(secret, _MARK)
        return text


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL refuses in text and jsonb."""
    text = text.replace("\0", "\ufffd")
    return text if text.isascii() else text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, or a page would hide."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _spellings(char: str) -> str:
    # An echo may be escaped for JSON (\/ or \u002b), for a repr, or for a URL (%2B).
    return rf"(?:\\{{0,3}}{re.escape(char)}|(?i:\\{{1,2}}u{ord(char):04x}|%{ord(char):02x}))"
