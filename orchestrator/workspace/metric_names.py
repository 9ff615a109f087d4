"""What the name of a recorded metric says, such as val/f1_tuned or val/iou/road."""

import re
from collections.abc import Iterable, Mapping

TUNED, WITHOUT_LEAKS = "_tuned", "_without_leaks"
"""After a metric's name: with thresholds that were chosen on those samples; and less the copies of training samples."""


def plain_metric(name: str) -> str:
    """Without its split, and without the ending of a variant."""
    return name.rpartition("/")[2].removesuffix(WITHOUT_LEAKS).removesuffix(TUNED)


def overall(metrics: Mapping[str, float]) -> dict[str, float]:
    """Without each class's own, such as val/iou/road."""
    return {name: value for name, value in metrics.items() if name.count("/") < 2}


def main_figures(metrics: dict[str, float]) -> dict[str, float]:
    """Those of training count only where nothing was held out."""
    return {name: value for name, value in overall(metrics).items() if not name.startswith("train/")} or metrics


def higher_is_better(metric: str) -> bool:
    """A guess from its name, for a record without `rising`, as release 1.0 wrote them."""
    return re.search("acc|top|f1", metric.rpartition("/")[2]) is not None


def common_monitor(monitors: Iterable[str]) -> str:
    """The first, to rank several runs by. One run without validation does not take validation from the others."""
    return max(monitors, key=lambda monitor: monitor.startswith("val/"))
