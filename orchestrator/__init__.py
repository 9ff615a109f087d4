"""Train networks on your own data from one YAML file. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.api import load, run, sweep
    from orchestrator.errors import InputError, OrchestratorError, RunError
    from orchestrator.network.layer import Layer, Loss, ShapeError, Slot, Tally
    from orchestrator.pipeline.summary import RunFailed, Summary

__all__ = [
    "InputError",
    "Layer",
    "Loss",
    "OrchestratorError",
    "RunError",
    "RunFailed",
    "ShapeError",
    "Slot",
    "Summary",
    "Tally",
    "load",
    "run",
    "sweep",
]

_HOMES = {
    **dict.fromkeys(("load", "run", "sweep"), "api"),
    **dict.fromkeys(("RunFailed", "Summary"), "pipeline.summary"),
    **dict.fromkeys(("Layer", "Loss", "ShapeError", "Slot", "Tally"), "network.layer"),
}

if not TYPE_CHECKING:  # A type checker would take any mistyped name for one of these.

    def __getattr__(name: str) -> Any:
        """On first use, since every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
        return getattr(importlib.import_module(f"orchestrator.{_HOMES.get(name, 'errors')}"), name)

    def __dir__() -> list[str]:
        return __all__
