"""HTML, SVG and XML in which text is always text."""

import html
import re
from collections.abc import Iterable

_NOT_ALLOWED = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """Finished markup. Any other string is escaped."""


def _escaped(content: object) -> str:
    if isinstance(content, Markup):
        return content
    if content is None:
        return ""
    if isinstance(content, Iterable) and not isinstance(content, str):
        return "".join(map(_escaped, content))
    return html.escape(_NOT_ALLOWED.sub(lambda match: ascii(match[0])[1:-1], str(content)))


def tag(element: str, /, *content: object, **attributes: object) -> Markup:
    """`element` may carry classes, as in "td.number". In an attribute's name, _ stands for -."""
    name, *classes = element.split(".")
    attributes |= {"class": " ".join(classes) or None}
    spelled = "".join(f' {key.replace("_", "-")}="{_escaped(v)}"' for key, v in attributes.items() if v is not None)
    return Markup(f"<{name}{spelled}>{_escaped(content)}</{name}>")
