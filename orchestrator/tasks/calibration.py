"""Whether a model is as often right as it says, and what is gained by setting its unsure answers aside."""

from collections.abc import Iterable

import numpy as np

from orchestrator.tasks.section import Plot, Subsection, TextTable

_BINS = 10
_FEWEST = 5
"""In a bin that is drawn."""
_CLEARLY_OFF = 0.03
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_POINTS = 100


def calibration(decisions: Iterable[tuple[np.ndarray, np.ndarray]], what: str) -> Subsection:
    """From blocks of probabilities, each with whether it came true. `what` names those in a sentence."""
    counts, claimed, true = np.zeros((3, _BINS))
    for probabilities, outcomes in decisions:
        bins = (np.nan_to_num(probabilities) * _BINS).astype(int).clip(0, _BINS - 1)
        for total, weights in ((counts, None), (claimed, np.nan_to_num(probabilities)), (true, outcomes)):
            total += np.bincount(bins, weights, _BINS)
    all_of_them, drawn = max(1, counts.sum()), counts >= min(_FEWEST, max(1, counts.max()))
    error, excess = np.abs(claimed - true).sum() / all_of_them, (claimed - true).sum() / all_of_them
    noise = 2 * np.sqrt((claimed * (1 - claimed / np.maximum(counts, 1))).clip(0).sum()) / all_of_them
    leaning = (
        "" if abs(excess) < max(_CLEARLY_OFF, noise) else f" Its scores are too {'high' if excess > 0 else 'low'}."
    )
    text = (
        f"Its mean score for {what} is {claimed.sum() / all_of_them:.1%}, and {true.sum() / all_of_them:.1%} are true."
        f"{leaning} Over {_BINS} ranges of the score, the expected calibration error is {error:.1%}."
    )
    line = claimed[drawn] / counts[drawn], true[drawn] / counts[drawn]
    return Subsection("Calibration", text, [Plot("Share that is true", "score", {"": line}, diagonal=True)])


def setting_aside(confidence: np.ndarray, right: np.ndarray, advice: str) -> Subsection:
    order = np.argsort(-confidence, kind="stable")
    ordered, hits = confidence[order], np.cumsum(right[order])

    def kept(threshold: float | np.ndarray) -> np.ndarray:
        return np.searchsorted(-ordered, -np.asarray(threshold, ordered.dtype), side="right")

    counts = np.unique(kept(ordered[np.linspace(len(order) // 10, len(order) - 1, _POINTS).astype(int)]))[::-1]
    line = 1 - counts / len(order), hits[counts - 1] / counts
    by_count = {int(kept(each)): each for each in (*_THRESHOLDS[::-1], 0)}
    rows = [
        [f"{threshold:g}" if threshold else "none", f"{1 - count / len(order):.1%}", f"{hits[count - 1] / count:.1%}"]
        for count, threshold in sorted(by_count.items(), reverse=True)
        if count
    ]
    plot = Plot("Accuracy of the rest", "share set aside", {"": line}, from_zero=False)
    table = TextTable(["Score below", "Set aside", "Accuracy of the rest"], rows)
    return Subsection("Setting unsure answers aside", advice, [plot], [table])
