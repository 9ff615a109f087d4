"""The descriptions of a run and of a sweep's parent, in the Markdown that MLflow's pages read."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from orchestrator.errors import counted, rounded
from orchestrator.passwords import hide_passwords
from orchestrator.workspace.metric_names import main_figures
from orchestrator.workspace.records import RunRecord, SweepRecord

LONGEST_TAG = 8000
"""MLflow's limit, in characters. A link takes 43 of them beside its text."""
_ROOM = LONGEST_TAG - 200
_LONGEST_LINE = 2000
_ALWAYS_IN_FULL = 10
_LONGEST_CELL = 80
_LONGEST_LABEL = 24
# Plain code is kept. An underscore inside a word is no markup, and a colon only that of an address or an emoji.
_MARKUP = re.compile(r"(?P<code>`[\w./=,:+ ()'-]+`)|[\\`*\[\]<>|&~@#]|(?<![^\W_])_|_(?![^\W_])|:(?! )|(?<=www)\.")

Link = Callable[[str, str], str]
"""From a text and a run's key."""


def as_text(text: str) -> str:
    """With entities, since MLflow's Markdown does not take a backslash before every sign."""
    return _MARKUP.sub(lambda match: match["code"] or f"&#{ord(match[0])};", " ".join(hide_passwords(text).split()))


def run_note(record: RunRecord) -> str:
    """Why it failed, or else how it did. MLflow shows about four lines until it is asked for more."""
    if record.status == "pruned":
        return f"This trial has no model, since it was {as_text(record.reason or 'pruned')}."
    lines = []
    if record.status == "failed":
        lines = [f"**Failed:** {as_text(record.reason or 'no reason was recorded')}", *map(as_text, record.advice)]
    elif record.status == "finished":
        figures = sorted(main_figures(record.metrics).items(), key=lambda figure: figure[0] != record.monitor)
        first, *others = record.verdicts or [""]
        lines = [as_text(first), " · ".join(f"{as_text(name)} **{rounded(value)}**" for name, value in figures)]
        lines += map(as_text, [*others, *(f"It has {reason}." for reason in filter(None, [record.reason]))])
        if found := ", ".join(f"{as_text(kind)} ({count:,})" for kind, count in record.warnings.items()):
            lines.append(f"The audit found: {found}. See report.html under Artifacts.")
    note = ""
    for line in filter(None, lines):
        note += f"{line[:_LONGEST_LINE]}\n\n" if len(note) + _LONGEST_LINE < _ROOM else ""
    return note.strip()


def sweep_note(record: SweepRecord, id_of: Callable[[str], str | None]) -> str:
    """The verdict, and the ranking with a link to each trial. Short of room, later rows are only links."""

    def link(label: str, key: str) -> str:
        # MLflow finds the experiment itself, and a fragment alone holds under any address of the server.
        return f"[{label}](#/runs/{run_id})" if (run_id := id_of(key)) else label

    for in_full in (len(record.table), _ALWAYS_IN_FULL):
        note, left = "", sum(map(len, record.runs))
        for text in _verdict(record, link):
            note += text if len(note) + len(text) <= _ROOM // 2 else ""
        for text, trials in _ranking(record, in_full, link):
            if len(note) + len(text) > _ROOM:
                break
            note, left = note + text, left - trials
        if not left:
            return note.strip()
    return f"{note}\n\nThere is no room here for {counted(left, 'more trial')}: see Child runs, or report.html."


def _verdict(record: SweepRecord, link: Link) -> Iterator[str]:
    """MLflow shows about four lines until it is asked for more."""
    if record.winner and len(record.table) > 1:
        setting, _ = _columns(record.table[0], record.monitor)
        yield f"Ranked first: {link(_cells(record.table[0], setting), record.winner)}\n"
    for remark in record.remarks:
        yield f"{as_text(remark)}\n"
    for purpose, command in record.commands.items():
        # Not a block, which would not wrap, and so push the rest of MLflow's page out of the window.
        ticks = "`" * (1 + max(map(len, re.findall("`*", command))))
        yield f"\n{as_text(purpose)}: {ticks} {' '.join(hide_passwords(command).splitlines())} {ticks}\n"


def _ranking(record: SweepRecord, in_full: int, link: Link) -> Iterator[tuple[str, int]]:
    """Pieces, each with the count of its trials. A list, since MLflow sets a table's cells with no space between."""
    for place, row in enumerate(record.table):
        runs = record.runs[place] if record.runs else {}
        setting, figures = _columns(row, record.monitor)
        if place < in_full:
            start = f"\n{row['rank']}. " if row.get("rank") else "\n- "
            label, rest = _cells(row, setting) or as_text(record.pipeline), _cells(row, figures)
        else:
            start = "\n\nThe rest, in order: " if place == in_full else " · "
            values = " ".join(str(row[name]) for name in setting if row[name] is not None)
            label, rest = as_text(values if len(values) <= _LONGEST_LABEL else f"row {place + 1}"), ""
        is_one_trial = list(runs.values()) == [""]
        yield start + (link(label, next(iter(runs))) if is_one_trial else label) + (rest and f", {rest}"), is_one_trial
        for number, (key, repeat) in enumerate(() if is_one_trial else runs.items()):
            yield (", " if number else ": ") + link(as_text(repeat), key), 1


def _columns(row: Mapping[str, Any], monitor: str) -> tuple[list[str], list[str]]:
    """Those that say which setting it is, and those that say how it did."""
    names = [name for name in row if name not in {"rank", "run"}]
    split = names.index(monitor) if monitor in names else len(names)
    return names[:split], names[split:]


def _cells(row: Mapping[str, Any], names: list[str]) -> str:
    def shown(value: Any) -> str:
        text = rounded(value) if isinstance(value, float) else hide_passwords(str(value))
        return text if len(text) <= _LONGEST_CELL else "…" + text[-_LONGEST_CELL:]

    return ", ".join(as_text(f"{name} {shown(row[name])}") for name in names if row[name] is not None)
