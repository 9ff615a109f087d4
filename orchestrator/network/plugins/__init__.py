"""One's own layers. Only the command's own `plugins`, and installed packages, ever give code to run."""

from orchestrator.network.plugins.available import PluginPaths, find_type, unknown_type_hint, using_plugins

__all__ = ["PluginPaths", "find_type", "unknown_type_hint", "using_plugins"]
