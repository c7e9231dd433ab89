from django import template

from ...._redact import printable

register = template.Library()

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


@register.filter
def visible(text: object) -> str:
    """Spell out characters that would hide or reorder text. Autoescaping then deals with markup."""
    return printable(str(text))


@register.filter
def visible_lines(text: str) -> str:
    return "\n".join(map(printable, text.splitlines()))


@register.filter
def thousands(count: int) -> str:
    return f"{count:,}"


@register.filter
def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if (count := int(seconds // length)) > 0:
            return f"{count:,} {unit}{'s' * (count > 1)}"
    return "under a minute"
