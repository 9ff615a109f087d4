"""X_train.csv and y_train.csv, or train_values.csv and train_labels.csv: the labels are in a table of their own."""

from pathlib import Path

from orchestrator.data.options import DataOptions
from orchestrator.data.tables.sheet import open_sheet
from orchestrator.data.tables.titles import SPLIT_WORDS, words_in
from orchestrator.errors import InputError, Place, Problem, counted, listing
from orchestrator.scaffold.draft import Draft, layout, shortened
from orchestrator.scaffold.survey import has_images, sources_in, split_of

_LABELS = {"y", "label", "labels", "target", "targets"}


@layout(22)
def inputs_and_labels(draft: Draft) -> None:
    tables = [] if draft.train else [path for path in sources_in(draft.folder) if path.suffix.lower() == ".csv"]
    pairs = {split: [path for path in tables if split_of(path) == split] for split in SPLIT_WORDS}
    pairs = {
        split: sorted(own, key=lambda path: bool(_LABELS.intersection(words_in(path.name))))
        for split, own in pairs.items()
        if own
    }
    if (
        len(pairs.get("train", ())) != 2
        or not _LABELS.intersection(words_in(pairs["train"][1].name))
        or has_images(draft.folder)
    ):
        return
    joined = {split: _joined(draft, *own) for split, own in pairs.items() if len(own) == 2}
    titles, labels, _ = joined["train"]
    rows = ([*row, split] for split, (own, _, lines) in joined.items() if own == titles for row in lines)
    read = [path for split in joined if joined[split][0] == titles for path in pairs[split]]
    if len(joined) == 1:
        draft.make_table(titles, joined["train"][2], None, listing(path.name for path in read))
    else:
        draft.make_table([*titles, "split"], rows, None, listing(path.name for path in read))
    draft.sources |= {split: own[0] for split, own in pairs.items() if split == "test" and len(own) == 1}
    draft.used |= set(read)
    draft.labels = draft.labels or labels


def _joined(draft: Draft, *paths: Path) -> tuple[list[str], list[str], list[list[str]]]:
    """The titles, those of the labels, and the rows: by a first column that both have, or else by position."""
    inputs, labels = (open_sheet(path, DataOptions(train=path, encoding=draft.keys.get("encoding"))) for path in paths)
    rows, answers = (
        [list(row) for row in zip(*map(sheet.texts, range(len(sheet.titles))), strict=True)]
        for sheet in (inputs, labels)
    )
    has_key = labels.has_header and len(labels.titles) > 1 and labels.titles[0] == inputs.titles[0]
    by_key = {answer[0]: answer[1:] for answer in answers} if has_key else {}
    is_plain = all(sheet.grid.delimiter in (",", "\t") and not sheet.grid.ragged for sheet in (inputs, labels))
    if not is_plain or len(answers) != (len(by_key) if has_key else len(rows)):
        message = f"its {counted(len(answers), 'row')} cannot be matched to the {len(rows):,} of {paths[0].name}"
        raise InputError(Problem(message, "save the inputs and the labels as one table", Place(shortened(paths[1]))))
    named = [f"label {title}" if title.isdigit() else title for title in labels.titles[has_key:]]
    answers = [by_key.get(row[0], [""] * len(named)) for row in rows] if has_key else answers
    titles = [f"column {title}" if not inputs.has_header else title for title in inputs.titles]
    return [*titles, *named], named, [row + answer for row, answer in zip(rows, answers, strict=True)]
