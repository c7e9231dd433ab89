from django import template

from ..desk import text

register = template.Library()

register.filter("visible", text.visible)
register.filter("visible_lines", text.visible_lines)
register.filter("exact", text.exact)
register.filter("shortened", text.shortened)
register.filter("counted", text.counted)
register.filter("duration", text.duration)


@register.filter
def thousands(count: int) -> str:
    return f"{count:,}"
