"""Findings in the order of what they cost."""

from collections.abc import Iterable

from orchestrator.data.samples import MAX_FILES
from orchestrator.errors import Finding

MASK_VALUES = "mask_values"
"""The kind of finding that says how the masks are read."""
_BY_COST = (
    ("label_leak", "several_ones", "sorted"),  # The model is of no use.
    ("leak", "near_leak", "test_leak"),  # Its scores are not true.
    ("missing_class",),  # It lacks a class.
    ("suspect_label", "conflict", "blurred", "dark", "unread", "lookalike"),  # It learns from what is wrong.
    ("imbalance", "unreadable", "unlabelled", "unknown_label", "unpaired", "snapped"),  # It could learn more.
    ("duplicate", "near_duplicate"),  # Some samples weigh more than others.
)
"""Any other kind comes after these: something was left out, most likely with reason."""


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each kind."""
    by_kind: dict[str, Finding] = {}
    for finding in findings:
        if other := by_kind.get(finding.kind):
            files = (*other.files, *finding.files)[:MAX_FILES]
            finding = Finding(finding.kind, other.count + finding.count, f"{other.message} {finding.message}", files)
        by_kind[finding.kind] = finding
    return list(by_kind.values())


def needing_no_action(*, shuffles: bool) -> frozenset[str]:
    """The kinds that are shown as notes, and not as warnings."""
    return frozenset({"renumbered", MASK_VALUES, *["sorted"] * shuffles})


def ranked(findings: Iterable[Finding], notes: frozenset[str]) -> list[Finding]:
    """The costliest first, and of equally costly kinds the one that concerns most."""

    def place(finding: Finding) -> tuple[bool, int, int]:
        cost = next((at for at, kinds in enumerate(_BY_COST) if finding.kind in kinds), len(_BY_COST))
        return finding.kind in notes, cost, -finding.count

    return sorted(findings, key=place)
