"""Caffe 1.0's own files. Its tools subtract a mean and do no more, so the scale is the net's first layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import text_format

from orchestrator.data.tables.column import FEATURES
from orchestrator.formats.caffe_schema import LayerParameter, NetParameter
from orchestrator.formats.caffemodel import SavedLayer, write_caffemodel
from orchestrator.formats.mean_file import read_mean_file, write_binaryproto
from orchestrator.inference.deployed import Deployed
from orchestrator.inference.exports.columns import ENCODING_LINES, ExportedColumns
from orchestrator.inference.exports.format import FORMATS, Format
from orchestrator.inference.exports.note import image_lines
from orchestrator.inference.model import Model
from orchestrator.network.executor import run_graph
from orchestrator.network.layout import to_runtime
from orchestrator.network.prototxt import read_prototxt
from orchestrator.network.prototxt.writing import deploy_prototxt, fixed_layers, require_caffe_layers, saved_layers
from orchestrator.network.weights import load_pretrained
from orchestrator.options import shown
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.tf import tf

NET, WEIGHTS, MEAN = "deploy.prototxt", "weights.caffemodel", "mean.binaryproto"
_NAME, _SCALING = "deploy", "scaled_input"


@FORMATS.register("caffe")
class Caffe(Format):
    @classmethod
    def check(cls, model: Model) -> None:
        require_caffe_layers(model.network)

    def write(self) -> None:
        model, preprocessing = self.model, self.model.preprocessing
        net = text_format.Parse(deploy_prototxt(model.network, _NAME), NetParameter())
        used = {layer.name for layer in net.layer}
        saved = [*saved_layers(model.network, model.weights), *fixed_layers(model.network)]
        layers = [layer for layer in saved if layer.name in used]
        factors = np.full(preprocessing.shape[0], preprocessing.options.scale, np.float32)
        if preprocessing.std is not None:
            factors /= np.where(preprocessing.std > 0, preprocessing.std, 1).ravel()
        if (factors != factors[0]).any():
            self._put_first(net, LayerParameter(type="Scale"))
            layers.insert(0, SavedLayer(_SCALING, "Scale", [factors]))
        elif factors[0] != 1:
            self._put_first(net, LayerParameter(type="Power", power_param={"scale": factors[0]}))
        (self.folder / NET).write_text(text_format.MessageToString(net, as_utf8=True), encoding="utf-8")
        write_caffemodel(self.folder / WEIGHTS, layers, _NAME)
        mean = 0 if preprocessing.mean is None else preprocessing.mean
        write_binaryproto(self.folder / MEAN, np.broadcast_to(mean, preprocessing.shape).astype(np.float32))

    def _put_first(self, net: Any, layer: Any) -> None:
        """Not in place, or each forward pass would scale the input once more."""
        data = Deployed(self.model).data_input()
        for later in net.layer[1:]:
            for blobs in (later.bottom, later.top):
                blobs[:] = [_SCALING if name == data else name for name in blobs]
        layer.MergeFrom(LayerParameter(name=_SCALING, bottom=[data], top=[_SCALING]))
        net.layer.insert(1, layer)

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        net = read_prototxt(self.folder / NET)
        network = build_caffe_net(net, net.input_shapes, 1)
        weights = load_pretrained(self.folder / WEIGHTS, network).weights
        kinds = self.model.data.by_input(data := Deployed(self.model).data_input())
        others = {name: kinds[name].transform(values) for name, values in inputs.items()}
        samples = others.pop(data)
        centred = samples - read_mean_file(self.folder / MEAN).reshape(samples.shape[1:])
        batch = tf.constant(centred[(..., *self._crop)], tf.float32)
        done = run_graph(network.deploy, weights, {"data": to_runtime(batch), **others})
        return [done.blob(name).numpy() for name in Deployed(self.model).outputs]

    @property
    def _crop(self) -> list[slice]:
        stored, fed = self.model.preprocessing.shape, self.model.preprocessing.output_shape
        return [slice((size - part) // 2, (size - part) // 2 + part) for size, part in zip(stored, fed, strict=True)]

    def note(self) -> str:
        preprocessing, deployed = self.model.preprocessing, Deployed(self.model)
        shape, reading, data = preprocessing.shape, self.model.data.reading, deployed.data_input()
        is_colour = len(shape) == 3 and shape[0] == 3
        if reading:
            loading = image_lines(reading, (*shape[1:], shape[0]))
            loading += f"\nbatch = batch.transpose(0, 3, 1, 2){'[:, ::-1]' * is_colour}"
        else:
            loading = f'import numpy as np\n\nbatch = np.load("samples.npy").reshape(-1, *{shape})'
        listed = second = ""
        if table := self.model.data.table:
            columns = ExportedColumns(table)
            lines, listed = f"{columns.lines(by_name=False)}\n{ENCODING_LINES}", f"\n{columns.listed(by_name=False)}\n"
            loading = f"{lines}\nbatch = encoded" if table is self.model.data.kind else f"{loading}\n\n{lines}"
            second = f'\nnet.blobs["{FEATURES}"].data[...] = encoded' * (table is not self.model.data.kind)
            listed += "Caffe has no layer that fills blanks or encodes dates, so the lines below do.\n"
        crop = "".join(f", {part.start}:{part.stop}" for part in self._crop)
        cropping = f"\nbatch = batch[:{crop}]" * (shape != preprocessing.output_shape)
        return f"""# A trained model, as Caffe's files

The net's input `{data}` is N × {shown(preprocessing.output_shape)}: the values{", in BGR order," * is_colour}
less the mean in {MEAN}{", cropped in the centre" * bool(cropping)}.
The scale is inside the net; do not apply it again. The result is the blob `{deployed.output}`.
{listed}
In this folder:

```python
{loading}

import caffe

with open("{MEAN}", "rb") as file:
    mean = caffe.io.blobproto_to_array(caffe.proto.caffe_pb2.BlobProto.FromString(file.read()))
batch = batch - mean.reshape{shape}{cropping}

net = caffe.Net("{NET}", caffe.TEST, weights="{WEIGHTS}")
net.blobs["{data}"].reshape(*batch.shape)
net.blobs["{data}"].data[...] = batch{second}
scores = net.forward()["{deployed.output}"]
```

`orchestrator predict FOLDER INPUT` works on this folder too; it reads model.json and the .safetensors files.
"""
