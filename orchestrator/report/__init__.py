"""The report page and its plots.

A task gives plain figures, verdicts and subsections (`tasks/section.py`), and `write.py` sets them. A `Chart` is data:
the page draws it as SVG, and `plots.py` as PNG beside it. `sweep.py` is a sweep's page.
"""
