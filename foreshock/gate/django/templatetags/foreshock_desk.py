from urllib.parse import urlencode

from django import template

from ..desk import drafts, text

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


@register.simple_tag(takes_context=True)
def kept_query(context: template.RequestContext, **changes: object) -> str:
    """Write the page's query for a link, with `changes`. None removes a parameter."""
    query = context.request.GET.dict() | changes | {drafts.PARAMETER: None}
    kept = {name: value for name, value in query.items() if value is not None}
    return f"?{urlencode(kept)}" if kept else ""
