"""The head that a backbone gets where each pixel needs a class. Its preset's `x-decoder` says what that reads."""

import itertools

from orchestrator.network.presets import PRESETS, Layers, Preset

UNET = "unet"
"""The preset that needs none, and whose block it shares."""
_BLOCK = "normed"
_ARGUMENTS, _RATE = {"decoder_width": 32, "decoder_rate": 1}, "$decoder_rate"


def backbone_layers(preset: Preset) -> Layers:
    """All that come before its decoder."""
    assert preset.decoder
    instead_of, _, more = preset.decoder
    return dict(itertools.takewhile(lambda item: item[0] != instead_of, preset.layers.items())) | dict(more)


def with_decoder(preset: Preset) -> Preset:
    """The backbone's maps say what is where, and two convolutions of the image itself say where the edges are."""
    if preset.decoder is None:
        return preset
    layers = backbone_layers(preset)

    def add(name: str, kind: str, **keys: object) -> str:
        layers[name] = {"type": kind, **keys, **({"rate": _RATE} if kind == _BLOCK else {})}
        return name

    joined = ""
    for number, read in enumerate(preset.decoder.reads):
        own = add(f"lateral_{number}", _BLOCK, input=read, width="3 * $decoder_width", kernel=1)
        if joined:
            larger = add(f"coarser_{number}", "Upsample", input=[joined, own], mode="bilinear")
            own = add(f"joined_{number}", "Eltwise", input=[own, larger])
        joined = own
    add("context", _BLOCK, width="$decoder_width")
    add("edges_0", _BLOCK, input="data", width=16, kernel=4, stride=2)
    add("edges_1", _BLOCK, width=32, kernel=4, stride=2)
    add("enlarged", "Upsample", input=["context", "edges_1"], mode="bilinear")
    add("detailed", "Concat", input=["enlarged", "edges_1"])
    add("decoder", _BLOCK, width="$decoder_width")
    add(
        "score",
        "Convolution",
        num_output="classes",
        kernel_size=1,
        weight_filler={"type": "gaussian", "std": 0.01},
        lr_mult=_RATE,
    )
    blocks = {**preset.blocks, _BLOCK: PRESETS[UNET]().blocks[_BLOCK]}
    return preset._replace(layers=layers, blocks=blocks, args={**preset.args, **_ARGUMENTS})
