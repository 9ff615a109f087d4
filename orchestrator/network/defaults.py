"""The settings of other sections that a network brings with it."""

from typing import Any

from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS


def network_defaults(options: NetworkOptions) -> dict[str, dict[str, Any]]:
    """By section, as a pipeline file would write them. The file's own keys win over these."""
    if options.preset:
        return PRESETS[options.preset]().defaults
    if options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        return read_prototxt(options.prototxt).defaults()
    return {}
