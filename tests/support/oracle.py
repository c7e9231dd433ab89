"""When may a response credit? A second answer that shares no code with the SDK.

It has its own JSON parser, written from the grammar in RFC 8259, so that a leniency of Python's
json module can't hide in both.
"""

import re

_TOKEN = re.compile(
    r'[ \t\n\r]*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
    r"|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|[][{}:,])"
)
_ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))


def may_credit(status, headers, body, deposit_ref):
    encodings = [value.lower() for name, value in headers if name.lower() == "content-encoding"]
    if status != 200 or len(body) > 2**20 or encodings not in ([], [""], ["identity"]):
        return False
    try:
        answer = parse(body)
    except (ValueError, IndexError):
        return False
    if type(answer) is not dict:
        return False
    present = {name: value for name, value in answer.items() if value is not None}
    return (
        present.get("verdict") == "CREDIT"
        and present.get("deposit_ref", deposit_ref) == deposit_ref
        and not any(re.search(r"(?i)\Afail_closed_action\Z|reason", name) for name in _said(answer))
    )


def _said(answer):
    """Yield the name of each field that has a value, at any depth."""
    waiting = [answer]
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            yield from (name for name in value if value[name])  # `parse` makes 0 and false true.
            waiting += value.values()
        elif type(value) is list:
            waiting += value


def parse(body):
    text, tokens, at = body.decode("utf-8").rstrip(" \t\n\r"), [], 0
    while at < len(text):
        if not (match := _TOKEN.match(text, at)):
            raise ValueError
        tokens.append(match[1])
        at = match.end()
    tokens.reverse()
    value = _value(tokens, 1)
    if tokens:
        raise ValueError
    return value


def _value(tokens, depth):
    token = tokens.pop()
    if token in ("]", "}", ":", ","):
        raise ValueError
    if token[0] == '"':
        text = re.sub(r"\\(u....|.)", _unescape, token[1:-1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if token not in ("[", "{"):
        return None if token == "null" else (token,)
    if depth > 128:
        raise ValueError
    end, items = {"[": "]", "{": "}"}[token], []
    while tokens[-1] != end or items:
        item = _value(tokens, depth + 1)
        if token == "{":
            if type(item) is not str or tokens.pop() != ":":
                raise ValueError
            item = item, _value(tokens, depth + 1)
        items.append(item)
        if tokens[-1] != ",":
            break
        tokens.pop()
    if tokens.pop() != end or (token == "{" and len(dict(items)) != len(items)):
        raise ValueError
    return items if token == "[" else dict(items)


def _unescape(match):
    return _ESCAPES.get(match[1]) or chr(int(match[1][1:], 16))
