"""A pipeline as a new file that gives the same run, and with its preset or prototxt written out."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.config.document import Document, given
from orchestrator.config.interpolation import escaped
from orchestrator.config.schema import Pipeline
from orchestrator.config.standalone import standalone
from orchestrator.config.yaml_errors import mend
from orchestrator.config.yaml_file import read_yaml
from orchestrator.config.yaml_writer import as_pipeline_file, with_values
from orchestrator.errors import InputError, Key
from orchestrator.formats.text import read_text
from orchestrator.network.blocks import Stack
from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS
from orchestrator.network.source import as_given, read_source
from orchestrator.network.written import WrittenLayers
from orchestrator.options import each_text
from orchestrator.pipeline.checking import Checked
from orchestrator.workspace.files import replacing


def write_copy(out: Path, content: dict[str, Any], heading: str, original: Path | None) -> None:
    """An `original` keeps its comments and its form, if it needs no more than other paths."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial:
        if original:
            with suppress(LookupError, InputError):
                changes = dict(_differences(given(read_yaml(original).content), content, ()))
                partial.write_text(with_values(mend(read_text(original)), changes), encoding="utf-8")
                if given(read_yaml(partial).content) == content:  # An anchor may share a path with other keys.
                    return
        partial.write_text(as_pipeline_file(content, heading), encoding="utf-8")


def _differences(old: Any, new: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    if isinstance(old, dict | list):
        for part in old if isinstance(old, dict) else range(len(old)):
            yield from _differences(old[part], new[part], (*key, part))
    elif old != new:
        yield key, new


def with_layers_settled(content: dict[str, Any], checked: Checked) -> dict[str, Any]:
    """One file cannot give a layer inside its own block another type, as an override can. It then has every layer."""
    with suppress(InputError):
        read_source(checked.pipeline.network, checked.manifest.table, per_pixel=checked.manifest.task.per_pixel)
        return content
    return content | {"network": _with_layers(content["network"], checked)}


def written_out(content: dict[str, Any], checked: Checked, folder: Path) -> dict[str, Any]:
    """With the layers of its preset or prototxt, and the settings that those brought for this data."""
    content = dict(content)
    laid = standalone(Document.of("", given(dict(checked.laid))), folder, resolved=True)
    for name, section in laid.items():
        own = content.get(name, {})
        content[name] = {key: own.get(key, value) for key, value in section.items()}
    content["network"] = _with_layers(content["network"], checked)
    if checked.network and (huber := checked.network.definition.get("huber_delta")):
        content["network"] = {"huber_delta": huber} | content["network"]
    order = [*(name for name in content if name not in Pipeline.model_fields), *Pipeline.model_fields]
    return {name: content[name] for name in order if name in content}


def _with_layers(section: dict[str, Any], checked: Checked) -> dict[str, Any]:
    rest = {
        key: value for key, value in section.items() if key not in ("preset", "prototxt", "args", "blocks", "layers")
    }
    if (preset := checked.pipeline.network.preset) and (weights := PRESETS[preset]().weights):
        rest.setdefault("weights", weights)
    return rest | dict(each_text(_layers(checked), escaped))


def _layers(checked: Checked) -> dict[str, Any]:
    """Blocks and arguments stay. Without any, or where a change fits no use of one, every layer gets its line."""
    assert checked.network
    network, blocks, _ = as_given(checked.pipeline.network, checked.manifest.table, checked.manifest.task.per_pixel)

    def keys(layers: WrittenLayers) -> dict[str, Any]:
        return {key: dict(layer.keys) for key, layer in layers.items()}

    def merged(stack: Stack) -> dict[str, Any]:
        brought, own = stack.overlaid(blocks)
        return keys(brought | own)

    flat = keys(checked.network.source.written)
    defined = {block.name: {"args": dict(block.args), "layers": merged(block)} for block in blocks.values()}
    parts = {"args": dict(network.args), "blocks": defined, "layers": merged(network)}
    section = {name: part for name, part in parts.items() if part}
    with suppress(InputError):
        if len(section) > 1 and keys(read_source(NetworkOptions.model_validate(section)).written) == flat:
            return section
    return {"layers": flat}
