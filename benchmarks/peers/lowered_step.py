"""Runs what gpu_step.py has lowered, through JAX, and the same networks in PyTorch. It needs no orchestrator.

python lowered_step.py FOLDER [numbers]
"""

import gzip
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

STEPS, CLASSES, IGNORED = 5, 3, 255
ROUNDS, TIMED = 5, 30
PICKED = 64
"""Values of each tensor that are compared."""
MOST_APART = {"loss": 1e-3, "update": 1e-2}


def state_of(spreads):
    random = np.random.RandomState(0)  # Its stream is the same in every NumPy.
    return [np.asarray(random.normal(mean, deviation, shape), np.float32) for shape, mean, deviation in spreads]


def batch_of(iteration, batch, side):
    """Squares of each class, which show in the image. Some are ignored, and so is all of the first mask."""
    random = np.random.RandomState(iteration)
    classes = random.randint(0, CLASSES + 1, (batch, 1, 8, 8)).repeat(side // 8, 2).repeat(side // 8, 3)
    images = 40 * classes + random.randint(0, 120, (batch, 3, side, side))
    classes[0] = CLASSES
    return images.astype(np.uint8), np.where(classes == CLASSES, IGNORED, classes).astype(np.uint8)


def picked(state):
    return np.concatenate([np.ravel(each)[:: max(1, np.size(each) // PICKED)] for each in state])


class Ours:
    """Its arguments are the batch, its position, the pace and all variables. It returns a row, and the variables."""

    def __init__(self, folder):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax
        import jax.extend

        jax.config.update("jax_enable_x64", True)
        self.put, self.described = jax.device_put, json.loads((folder / "step.json").read_text())
        backend, text = jax.extend.backend.get_backend(), gzip.decompress((folder / "step.mlir.gz").read_bytes())
        self.device, self.step = backend.devices()[0], backend.compile_and_load(text.decode(), backend.devices()[:1])
        self.start = state_of(self.described["spreads"])
        self.state = [self.put(self.start[at]) for at in self.described["order"]]

    def inputs(self, iteration):
        batch, pace = self.described["batch"], np.float32(self.described["paces"][iteration])
        return list(
            map(self.put, (*batch_of(iteration, batch, self.described["side"]), np.int64(iteration * batch), pace))
        )

    def learn(self, inputs):
        row, *self.state = self.step.execute([*inputs, *self.state])
        return row

    def differences(self, reference):
        """From the CPU's: the largest of a loss, and that of the first update, each as a share of the CPU's."""
        losses = [float(self.learn(self.inputs(0))[0])]
        after = picked(np.asarray(self.state[place]) for place in np.argsort(self.described["order"]))
        losses += [float(self.learn(self.inputs(iteration))[0]) for iteration in range(1, STEPS)]
        return {
            "loss": np.abs(np.divide(losses, self.described["losses"]) - 1).max(),
            "update": np.linalg.norm(after - reference) / np.linalg.norm(reference - picked(self.start)),
        }


def rate(step, wait, batch):
    wait(step())
    began = time.perf_counter()
    for _ in range(TIMED):
        last = step()
    wait(last)
    return batch * TIMED / (time.perf_counter() - began)


def main(folder, only_numbers=False):
    failed = False
    for path in sorted(each.parent for each in folder.glob("*/step.json")):
        ours = Ours(path)
        apart = ours.differences(np.load(path / "after_one_step.npy"))
        failed |= not all(apart[name] <= most for name, most in MOST_APART.items())
        print(
            f"{path.name} on {ours.device.device_kind}:",
            *(f"{name} within {share:.1e};" for name, share in apart.items()),
        )
        if not only_numbers:
            print_rates(path.name, ours)
    sys.exit("The numbers are not the CPU's." if failed else 0)


def print_rates(name, ours):
    from masks_torch import training_step

    batch, inputs = ours.described["batch"], ours.inputs(0)
    steps = {"ours": lambda: ours.learn(inputs)}
    for title, tf32 in (("PyTorch", False), ("PyTorch, TF32", True)):
        steps[title] = training_step(name, *batch_of(0, batch, ours.described["side"]), ours.described["trained"], tf32)
    rates = {title: [] for title in steps}
    for _ in range(ROUNDS):
        for title, step in steps.items():
            rates[title].append(rate(step, lambda row: float(row[0]), batch))
    for title, own in rates.items():
        print(f"  {title:14} {statistics.median(own):7.0f} images/s  ({min(own):.0f} to {max(own):.0f})", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "numbers" in sys.argv[2:])
