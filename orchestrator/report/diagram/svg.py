"""The picture as SVG, with no script, style sheet or other file, so that it can stand alone or inside a page."""

from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rich.cells import cell_len

from orchestrator.network.build import Network
from orchestrator.report.diagram.boxes import Box, Panel, panels_of
from orchestrator.report.diagram.placing import Spot, placed

_COLOURS = {
    "input": ("#ffffff", "#6b7280"),
    "convolution": ("#e1ecff", "#2f6fde"),
    "dense": ("#efe6ff", "#7c4dcc"),
    "pooling": ("#e0f5e9", "#1e9e5a"),
    "block": ("#fff1d6", "#c27a00"),
    "scoring": ("#fde6e4", "#d63c35"),
    "other": ("#eef0f3", "#6b7280"),
}
_INK, _SOFT, _LINE = "#1c2330", "#545c6b", "#8a93a3"
_ROW, _PAD, _MARGIN = 15, 6, 24
_LONGEST = 44
_PANELS_ACROSS = 900


def network_svg(network: Network, title: str) -> str:
    (whole, *blocks), svg = panels_of(network), _begun(title)
    width, height = _panel(svg, whole._replace(title=title), 0, 0, framed=False)
    x, y, start, bottom = width, float(_MARGIN), width, 0.0
    for panel in blocks:
        if x - start > _PANELS_ACROSS / 2:
            x, y = start, bottom
        across, down = _panel(svg, panel, x, y, framed=True)
        x, bottom = x + across + _MARGIN, max(bottom, y + down + _MARGIN)
        width, height = max(width, x), max(height, bottom)
    return _ended(svg, width, height)


def panel_svgs(network: Network, title: str) -> list[str]:
    """The same in pieces, which a narrow page can set one below the other."""
    whole, *blocks = panels_of(network)
    begun = [(_begun(panel.title), panel) for panel in (whole._replace(title=title), *blocks)]
    return [_ended(svg, *_panel(svg, panel, 0, 0, framed=at > 0)) for at, (svg, panel) in enumerate(begun)]


def _begun(title: str) -> Element:
    font = {"font-family": "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif", "font-size": "11"}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", **font})
    _add(svg, "title", title)
    _add(svg, "rect", width="100%", height="100%", fill="#ffffff")
    return svg


def _ended(svg: Element, width: float, height: float) -> str:
    svg.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}", "viewBox": f"0 0 {width:.0f} {height:.0f}"}
    return ElementTree.tostring(svg, "unicode")


def _panel(svg: Element, panel: Panel, x: float, y: float, framed: bool) -> tuple[float, float]:
    """Gives its width and height."""
    boxes, lanes = placed(list(map(_size, panel.boxes)), [box.sources for box in panel.boxes])
    drawn = max(spot.x + spot.width / 2 for spot in (*boxes, *lanes))
    inner, heading = max(drawn, 1.4 * _width(panel.title), _width(panel.note)), _MARGIN + 3 * _ROW
    width, height = inner + 2 * _MARGIN, heading + max(spot.bottom for spot in boxes) + _MARGIN
    group = _add(svg, "g", transform=f"translate({x:.0f} {y:.0f})", text_anchor="middle")
    if framed:
        fill, stroke = _COLOURS["block"]
        _add(group, "rect", width=width, height=height, rx=10, fill=fill, fill_opacity=0.3, stroke=stroke)
    _add(group, "text", _cut(panel.title), x=width / 2, y=_MARGIN + 8, font_size=15, font_weight="bold", fill=_INK)
    _add(group, "text", panel.note, x=width / 2, y=_MARGIN + 10 + _ROW, fill=_SOFT)
    graph = _add(group, "g", transform=f"translate({_MARGIN + (inner - drawn) / 2:.0f} {heading})")
    for spot in (*boxes, *lanes):
        _lines_into(graph, spot)
    for box, spot in zip(panel.boxes, boxes, strict=True):
        _box(graph, box, spot)
    return width, height


def _lines_into(graph: Element, spot: Spot) -> None:
    for place, upper in enumerate(sorted(spot.above, key=lambda each: each.x)):
        x = spot.x + (place - (len(spot.above) - 1) / 2) * min(18, spot.width / len(spot.above))
        end = spot.top - 6 * bool(spot.width)
        middle = (upper.bottom + end) / 2
        curve = f"C{upper.x:.1f} {middle:.1f} {x:.1f} {middle:.1f} {x:.1f} {end:.1f}"
        path = f"M{upper.x:.1f} {upper.top + upper.height:.1f}V{upper.bottom:.1f}{curve}"
        _add(graph, "path", d=path, fill="none", stroke=_LINE, stroke_width=1.3)
        if spot.width:
            _add(graph, "path", d=f"M{x:.1f} {spot.top:.1f}l-3.5 -7h7z", fill=_LINE)


def _box(graph: Element, box: Box, spot: Spot) -> None:
    (fill, stroke), left = _COLOURS[box.family], -spot.width / 2
    group = _add(graph, "g", transform=f"translate({spot.x:.1f} {spot.top:.1f})")
    _add(group, "title", f"{box.name}\n{box.hint}".strip())
    outline: dict[str, Any] = {
        "x": left,
        "width": spot.width,
        "height": spot.height,
        "rx": 14 if box.family == "input" else 5,
    }
    _add(group, "rect", **outline, fill=fill, stroke=stroke, stroke_width=2.2 if box.family == "block" else 1)
    _add(group, "text", _cut(box.name), y=_PAD + 11, font_size=12, font_weight="bold", fill=_INK)
    lines = list(filter(None, (box.kind, box.figures)))
    for index, line in enumerate(lines, 1):
        _add(group, "text", _cut(line), y=_PAD + 11 + index * _ROW, fill=_INK if line is box.kind else _SOFT)
    for index, (name, kind) in enumerate(box.strips):
        top = 2 * _PAD + (1 + len(lines)) * _ROW + index * (_ROW + 3)
        _add(group, "path", d=f"M{left:.1f} {top}h{spot.width:.1f}", stroke=stroke, stroke_opacity=0.35)
        _add(group, "text", _cut(name), x=left + 8, y=top + 13, text_anchor="start", fill=_INK)
        _add(group, "text", _cut(kind), x=-left - 8, y=top + 13, text_anchor="end", fill=_SOFT)


def _size(box: Box) -> tuple[float, float]:
    lines = list(filter(None, (box.kind, box.figures)))
    widths = [
        1.2 * _width(box.name),
        *map(_width, lines),
        *(_width(name) + _width(kind) + 12 for name, kind in box.strips),
    ]
    return max(70, *widths) + 16, 2 * _PAD + (1 + len(lines)) * _ROW + len(box.strips) * (_ROW + 3)


def _width(text: str) -> float:
    """The viewer chooses the font, so this is what a wide one needs."""
    return 6.4 * cell_len(_cut(text))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    written = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    element = ElementTree.SubElement(parent, tag, written)
    # XML has no way to write a control code.
    element.text = "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
    return element
