"""Pipelines of every kind that a release had, on data whose bytes depend on no library's version.

    python -m tests.released.spread

records this version's stage keys for them, once for each release.
"""

import json
import os
import struct
import tempfile
import zlib
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import yaml
from safetensors.numpy import save_file

from orchestrator.config.document import read_document
from orchestrator.formats.datum import encode_datum
from orchestrator.formats.lmdb_store import LmdbWriter
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.recording import run_key
from orchestrator.pipeline.run_options import compose
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import FinalWeights

COUNT = 24
ANY_WEIGHTS = "0" * 64
HEAD = "network: {layers: {fc: {type: InnerProduct, num_output: classes}}}"
PIPELINES = {
    "folders": f"data: {{train: rgb}}\n{HEAD}",
    "list": f"data: {{train: train.txt, val: val.txt, test: val.txt, classes: classes.txt}}\n{HEAD}",
    "labels from 1": f"data: {{train: from1.txt, val: 0.3, split_seed: 4}}\nseed: 7\n{HEAD}",
    "skipped files": f"data: {{train: gaps.txt, on_error: skip}}\n{HEAD}",
    "skipped rows": f"data: {{train: gaps.npz, on_error: skip}}\n{HEAD}",
    "grey to hdf5": f"data: {{train: grey}}\nconvert: {{backend: hdf5, resize: [6, 5], fit: pad}}\n{HEAD}",
    "encoded": f"data: {{train: rgb}}\nconvert: {{encoded: png, resize: 6, fit: crop, channels: 1}}\n{HEAD}",
    "opaque alpha": f"data: {{train: opaque}}\n{HEAD}",
    "16 bits kept": f"data: {{train: deep}}\nconvert: {{depth: 16}}\n{HEAD}",
    "16 bits cut": f"data: {{train: deep}}\nconvert: {{depth: 8}}\n{HEAD}",
    "augmented": f"""data: {{train: rgb}}
mean: {{kind: image, std: true}}
transform: {{crop_size: 6, mirror: true, pad: 1, rotate: 10, colour_jitter: 0.2, cutout: 2, vertical_flip: true}}
{HEAD}""",
    "given mean": f"data: {{train: rgb}}\nmean: {{values: [1, 2, 3]}}\ntransform: {{scale: 1/64}}\n{HEAD}",
    "table": "data: {train: table.csv, columns: {label: kind, group: site}}\nnetwork: {preset: mlp}",
    "tags": f"data: {{train: tags.csv, task: multilabel}}\n{HEAD}",
    "flags": f"data: {{train: flags.csv, task: multilabel, columns: {{label: [p, q]}}}}\n{HEAD}",
    "several labels": f"data: {{train: several.txt}}\n{HEAD}",
    "small targets": f"data: {{train: targets.csv, task: regress, columns: {{label: small}}}}\n{HEAD}",
    "scaled targets": f"data: {{train: targets.csv, val: 0, task: regress, columns: {{label: large}}}}\n{HEAD}",
    "coordinates": f"data: {{train: several.txt, task: regress}}\ntransform: {{mirror: true}}\n{HEAD}",
    "pictures": """data: {train: pictures.npz, task: regress}
network: {layers: {conv: {type: Convolution, num_output: classes, kernel_size: 1}}}""",
    "npz": f"data: {{train: arrays.npz, keys: {{data: X, label: y}}, layout: nhwc, colour: bgr}}\n{HEAD}",
    "hdf5": f"data: {{train: arrays.h5}}\nmean: {{kind: none}}\n{HEAD}",
    "lmdb": f"data: {{train: lmdb, val: 0}}\n{HEAD}",
    "floats under lenet": "data: {train: arrays.h5}\nnetwork: {preset: lenet}",
    "weights": """data: {train: table.csv, columns: {label: kind, features: [a, b, c]}}
network:
  weights: start.safetensors
  freeze: fc1
  label_smoothing: 0.1
  layers: {fc1: {type: InnerProduct, num_output: 4}, fc2: {type: InnerProduct, num_output: classes}}""",
    "prototxt": "data: {train: lmdb, task: custom}\nnetwork: {prototxt: net.prototxt}",
    "every layer": """data: {train: rgb, task: custom, classes: [a, b, c]}
network:
  layers:
    conv: {type: Convolution, num_output: 4, kernel_size: 3, weight_filler: {type: gaussian, std: 0.1}}
    up: {type: Deconvolution, num_output: 4, kernel_size: 3}
    crop: {type: Crop, input: [up, conv]}
    norm: {type: BatchNorm}
    scale: {type: Scale}
    bias: {type: Bias}
    prelu: {type: PReLU}
    lrn: {type: LRN}
    mvn: {type: MVN}
    pool: {type: Pooling, kernel_size: 2}
    split: {type: Split, output: [one, other]}
    sum: {type: Eltwise, input: [one, other]}
    slice: {type: Slice, output: [left, right]}
    joined: {type: Concat, input: [left, right]}
    tile: {type: Tile, tiles: 2}
    relu: {type: ReLU}
    elu: {type: ELU}
    tanh: {type: TanH}
    abs: {type: AbsVal}
    bnll: {type: BNLL}
    power: {type: Power}
    exp: {type: Exp}
    log: {type: Log}
    swish: {type: Swish}
    clip: {type: Clip, min: 0, max: 6}
    rescale: {type: Rescale}
    sigmoid: {type: Sigmoid}
    drop: {type: Dropout}
    flat: {type: Flatten}
    reshape: {type: Reshape, shape: [0, -1]}
    fc: {type: InnerProduct, num_output: 3}
    prob: {type: Softmax}
    step: {type: Threshold}
    best: {type: ArgMax}
    total: {type: Reduction, axis: 1}
    quiet: {type: Silence}
    accuracy: {type: Accuracy, input: [fc, label]}
    hinge: {type: HingeLoss, input: [fc, label]}
    distance: {type: EuclideanLoss, input: [fc, prob]}
    binary: {type: SigmoidCrossEntropyLoss, input: [fc, prob]}
    pair: {type: ContrastiveLoss, input: [fc, prob, label]}
    loss: {type: SoftmaxWithLoss, input: [fc, label]}""",
}
PIPELINES |= {
    preset: f"data: {{train: rgb}}\nnetwork: {{preset: {preset}}}"
    for preset in ("lenet", "cifar10_quick", "caffenet", "resnet18", "resnet20", "resnet50")
}
PIPELINES |= {
    name: f"data: {{train: rgb}}\n{HEAD}\nsolver: {{{keys}}}"
    for name, keys in {
        "adamw, cosine": "type: AdamW, lr_policy: cosine, warmup: 1 epoch, epochs: 7, batch_size: 4",
        "nesterov, multistep": "type: Nesterov, lr_policy: multistep, gamma: 0.1, stepvalue: [5, 9], iter_size: 2",
        "rmsprop, inv": "type: RMSProp, lr_policy: inv, gamma: 0.1, power: 0.75, clip_gradients: 5, balance: true",
        "adadelta, poly": "type: AdaDelta, lr_policy: poly, power: 1, precision: mixed, regularization_type: L1",
        "adagrad, step": "type: AdaGrad, lr_policy: step, gamma: 0.5, stepsize: 9, shuffle: false, rand_skip: 3",
        "early stop": "early_stop: 3, test_interval: 5, monitor: val/loss",
    }.items()
}
PIPELINES |= {  # Since 2.0.
    "tabular": "data: {train: table.csv, columns: {label: kind}}\nnetwork: {preset: tabular}",
    "fold": f"data: {{train: rgb, fold: 2/3}}\n{HEAD}",
    "masks": "data: {train: masks.npz, task: segment, ignore_label: 2}\nnetwork: {preset: unet}",
    "views": """data: {train: rgb}
transform: {mirror: true, views: 2, mixup: 0.2}
network: {preset: dinov2_small, weights: none, freeze: blocks_9}
solver: {head_first: 5, layer_decay: 0.8, ema: 0.99, precision: auto}""",
    "blocks and later layers": """data: {train: rgb}
network:
  blocks:
    pair: {layers: {norm: {type: LayerNorm}, attend: {type: Attention, num_heads: 1}, gelu: {type: GELU}}}
  layers:
    body: {type: pair, repeat: 2}
    hard: {type: HardSwish}
    up: {type: Upsample, scale: 2}
    rows: {type: LSTM, num_output: 3}
    last: {type: RNN, num_output: 3, last_step: true}
    fc: {type: InnerProduct, num_output: classes}""",
}
PROTOTXT = """\
layer { name: "d" type: "Data" top: "data" top: "label" data_param { source: "x" batch_size: 4 }
  transform_param { scale: 0.004 mirror: true crop_size: 7 mean_value: 104 mean_value: 117 mean_value: 123 } }
layer { name: "a/fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


def png(pixels):
    """Without compression, whose result differs between versions of zlib."""
    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    stream = struct.pack("<3sHH", b"\x78\x01\x01", len(rows), len(rows) ^ 0xFFFF) + rows
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, {1: 0, 3: 2, 4: 6}[channels])
    chunks = (b"IHDR" + header, b"IDAT" + stream + struct.pack(">I", zlib.adler32(rows)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_data():
    random = np.random.RandomState(0)  # Its stream never changes.
    pixels, classes = random.randint(0, 256, (COUNT, 8, 8, 3)).astype(np.uint8), np.arange(COUNT) % 3
    kinds = {
        "rgb": pixels,
        "grey": pixels[..., :1],
        "opaque": np.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=255),
        "deep": pixels[..., :1].astype(np.uint16) * 251,
    }
    for kind, images in kinds.items():
        for row, image in enumerate(images):
            Path(kind, str(row % 3)).mkdir(parents=True, exist_ok=True)
            Path(kind, str(row % 3), f"{row}.png").write_bytes(png(image))

    def lines(name, line, rows=range(COUNT), header=""):
        Path(name).write_text(header + "".join(f"{line(row)}\n" for row in rows))

    def numbers(row):
        return ",".join(map(str, pixels[row, 0, 0]))

    lines("train.txt", lambda row: f"rgb/{row % 3}/{row}.png {row % 3}", range(18))
    lines("val.txt", lambda row: f"rgb/{row % 3}/{row}.png {row % 3}", range(18, COUNT))
    lines("from1.txt", lambda row: f"rgb/{row % 3}/{row}.png {row % 3 + 1}")
    lines("several.txt", lambda row: f"rgb/{row % 3}/{row}.png {row % 3} {row % 4}")
    lines("classes.txt", lambda row: f"{row} {('Fern', 'moss', 'wet reed')[row]}", range(3))
    lines("table.csv", lambda row: f"{numbers(row)},s{row % 7},{('dry', 'Wet')[row % 2]}", header="a,b,c,site,kind\n")
    lines("tags.csv", lambda row: f"{numbers(row)},t{row % 3};t{row % 5}", header="a,b,c,tags\n")
    lines("flags.csv", lambda row: f"{numbers(row)},{row % 2},{row % 3 // 2}", header="a,b,c,p,q\n")
    lines("targets.csv", lambda row: f"{numbers(row)},{row / 8},{row * 90}", header="a,b,c,small,large\n")
    planes = pixels.transpose(0, 3, 1, 2)
    floats = planes / np.float32(256)
    np.savez("arrays.npz", X=pixels, y=classes)
    np.savez("gaps.npz", data=np.where(np.arange(COUNT)[:, None] == 5, np.nan, floats[:, 0, 0]), label=classes)
    Path("empty.png").touch()
    Path("gaps.txt").write_text(Path("train.txt").read_text() + "empty.png 0\nmissing.png 1\n")
    np.savez("pictures.npz", data=planes, label=floats[:, :1])
    np.savez("masks.npz", data=planes, label=planes[:, 0, ::4, ::4].repeat(4, 1).repeat(4, 2) % 3)
    with h5py.File("arrays.h5", "w") as file:
        file["data"], file["label"] = floats, classes
    with LmdbWriter(Path("lmdb")) as writer:
        writer.write([(b"%08d" % row, encode_datum(planes[row].copy(), row % 3)) for row in range(COUNT)])
    Path("net.prototxt").write_text(PROTOTXT)
    save_file({"fc1/weight": np.ones((4, 3), np.float32), "fc1/bias": np.ones(4, np.float32)}, "start.safetensors")


def plan_of(path, workspace="workspace"):
    return make_plan(compose(read_document(Path(path)), [])[0], Workspace.at(workspace), Observer(), writable=False)


def planned(name, **sections):
    """`sections` are laid over the pipeline's."""
    content = yaml.safe_load(PIPELINES[name])
    content |= {section: content.get(section, {}) | keys for section, keys in sections.items()}
    Path("job.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return plan_of("job.yaml")


def keys_of(plan):
    stages = {"convert": plan.data_keys["convert"], "mean": plan.data_keys["mean"], "train": plan.train_key}
    ends = {
        "ending": plan.stop_key,
        "export": plan.with_final_weights(FinalWeights(None, 0, ANY_WEIGHTS)).key("export"),
        "run": run_key(plan, None),
    }
    return stages | ends


if __name__ == "__main__":
    release = Path(__file__).absolute().parent / version("orchestrator").rpartition(".")[0]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_data()
        rows = (f" {json.dumps(name)}: {json.dumps(keys_of(planned(name)))}" for name in PIPELINES)
        (release / "keys.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
