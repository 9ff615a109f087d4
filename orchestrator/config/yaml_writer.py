"""Settings as YAML that our own reader takes back unchanged."""

from typing import Any

import yaml

from orchestrator.config.interpolation import escaped
from orchestrator.config.yaml_file import scalar
from orchestrator.options import each_text

_ANY_WIDTH = 2**30


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """`1e3` is text to PyYAML, and a number in a pipeline file."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(value: Any, *, inline: bool = False) -> str:
    return yaml.dump(
        each_text(value, escaped),
        Dumper=_Dumper,
        default_flow_style=inline,
        sort_keys=False,
        allow_unicode=True,
        width=_ANY_WIDTH,
    )
