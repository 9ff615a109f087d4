"""The pages' templates, and the filters that they share."""

import base64
import functools
import math
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from orchestrator.errors import figure, rounded
from orchestrator.formats.extras import JPEG_START


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "shown": _shown, "figure": figure, "with_code": _with_code}
    return environment.get_template(name)


def _embedded(picture: bytes) -> str:
    return (
        f"data:image/{'jpeg' if picture.startswith(JPEG_START) else 'png'};base64,{base64.b64encode(picture).decode()}"
    )


def _shown(number: Any, form: str | None = ",") -> str:
    """Without a `form`, to four digits."""
    return "–" if number is None or math.isnan(number) else format(number, form) if form else rounded(number)


def _with_code(text: str) -> Markup:
    """What messages put between backticks, set as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup("").join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))
