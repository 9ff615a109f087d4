"""The pages' templates, and the filters that they share."""

import base64
import functools
import math
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "shown": _shown, "figure": _figure, "with_code": _with_code}
    return environment.get_template(name)


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _shown(number: Any, form: str = ",") -> str:
    return "–" if number is None or math.isnan(number) else format(number, form)


def _figure(number: float) -> str:
    return f"{number:.4f}" if number == 0 or 0.001 <= abs(number) < 10 else f"{number:.4g}"


def _with_code(text: str) -> Markup:
    """What messages put between backticks, set as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup("").join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))
