"""From a dataset to the network: whole batches read ahead, then turned into the graph's inputs on the device."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from orchestrator.data.columns import Field
from orchestrator.network.layout import to_runtime
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.preprocessing import Preprocessing

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


def prefetched(
    load: Callable[[Item], Loaded], items: Iterable[Item], threads: int = 1, waiting: int = 1
) -> Generator[Loaded, None, None]:
    """`map(load, items)`, with threads at work and more items `waiting`. Close it before the store that it reads."""
    remaining = iter(items)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="feed")
    try:
        pending = deque(pool.submit(load, item) for item in itertools.islice(remaining, threads + waiting))
        while pending:
            loaded = pending.popleft().result()
            pending.extend(pool.submit(load, item) for item in itertools.islice(remaining, 1))
            yield loaded
    finally:
        pool.shutdown(cancel_futures=True)


def batch_spec(fields: Mapping[str, Field], *leading: int | None) -> dict[str, Tensor]:
    return {name: tf.TensorSpec((*leading, *field.shape), field.dtype) for name, field in fields.items()}


def input_among(fields: Collection[str]) -> str:
    """The field that is preprocessed. A deploy net may have another name for it."""
    return "data" if "data" in fields else next(iter(fields))


def graph_inputs(
    batch: Mapping[str, Tensor], preprocessing: Preprocessing, randomness: Randomness | None
) -> dict[str, Tensor]:
    data = input_among(batch)
    others = {name: tf.cast(values, tf.float32) for name, values in batch.items() if name != data}
    moved = {name: to_runtime(preprocessing.follow(name, values, randomness)) for name, values in others.items()}
    return {data: preprocessing.apply(batch[data], randomness), **moved}
