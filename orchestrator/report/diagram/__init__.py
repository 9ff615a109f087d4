"""A network as a picture: its boxes, their places, and the SVG."""

from orchestrator.report.diagram.svg import network_svg, panel_svgs

__all__ = ["network_svg", "panel_svgs"]
