"""Settings as YAML that our own reader takes back unchanged."""

from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from orchestrator.config.interpolation import escaped
from orchestrator.config.merging import holds_layers
from orchestrator.config.yaml_file import scalar
from orchestrator.errors import Key
from orchestrator.options import each_text

_ANY_WIDTH = 2**30


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """`1e3` is text to PyYAML, and a number in a pipeline file."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(value: Any) -> str:
    return _dumped(each_text(value, escaped), inline=False)


def _dumped(value: Any, inline: bool) -> str:
    return yaml.dump(
        each_text(value, str),
        Dumper=_Dumper,
        default_flow_style=inline,
        sort_keys=False,
        allow_unicode=True,
        width=_ANY_WIDTH,
    )


def inline(value: Any) -> str:
    """Of text that is escaped already."""
    return _dumped([value], inline=True).strip()[1:-1]


def as_pipeline_file(content: Mapping[str, Any], heading: str, remarks: Mapping[Key, str] | None = None) -> str:
    """A key a line, and a layer a line. The text in `content` is escaped already."""
    lines = [f"# {' '.join(heading.split())}"]
    for name, section in content.items():
        lines += [*[""] * isinstance(section, dict), *_lines({name: section}, (), remarks or {})]
    return "\n".join(lines) + "\n"


def _lines(mapping: Mapping[str, Any], key: Key, remarks: Mapping[Key, str]) -> Iterator[str]:
    width = max(len(inline(name)) for name in mapping) + 1 if holds_layers(key) else 0
    for name, value in mapping.items():
        start, at = "  " * len(key) + f"{inline(name)}:".ljust(width), (*key, name)
        if isinstance(value, dict) and value and (not key or holds_layers(at) or (at[1] == "blocks" and len(at) < 4)):
            yield from (start, *_lines(value, at, remarks))
        else:
            yield f"{start} {inline(value)}" + (f"  # {remarks[at]}" if at in remarks else "")


def with_values(text: str, values: Mapping[Key, Any]) -> str:
    """A file's text with other values at these keys, and its comments as they are."""
    root, spans = yaml.compose(text, yaml.SafeLoader), {}
    for key, value in values.items():
        node: Any = root
        for part in key:
            node = node.value[part] if isinstance(part, int) else {name.value: item for name, item in node.value}[part]
        spans[node.start_mark.index, node.end_mark.index] = inline(value)
    for (start, end), new in sorted(spans.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text
