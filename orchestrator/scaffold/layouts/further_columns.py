"""1.jpg cat 0 32 44 62: a list or a table without a header, in which the label has other columns beside it."""

import numpy as np

from orchestrator.data.cells import flag_in, number_in, whole_in
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.readers.reader import recognise
from orchestrator.data.tables.sheet import open_sheet
from orchestrator.formats.delimiters import SPACES
from orchestrator.scaffold.draft import Draft, layout

_FEWEST_ROWS = 12


@layout(70)
def further_columns(draft: Draft) -> None:
    for split, path in draft.sources.items():
        if split not in draft.roots or draft.labels or recognise(path) != "list":
            continue
        sheet = draft.sheet(path) or open_sheet(path, draft.request().options)
        if sheet.has_header or len(sheet.titles) < 3 or not sheet.grid.ragged.keys().isdisjoint(sheet.rows.tolist()):
            continue
        others = [
            column for column in range(1, len(sheet.titles)) if not any(map(is_sample_name, sheet.first_texts(column)))
        ]
        distinct = {column: sheet.words(column)[0] for column in others}
        words = [
            column for column, each in zip(others, sheet.numbers(others), strict=True) if np.isnan(each.values).all()
        ]
        few = [
            column
            for column in others
            if 1 < len(distinct[column]) <= len(sheet) / 2
            and all(number_in(word) in (None, whole_in(word)) for word in distinct[column])
        ]
        # Between spaces, `Boeing 737` is one name.
        if len(words) == 1 and len(others) > 1 + (sheet.grid.delimiter == SPACES) and len(distinct[words[0]]) > 1:
            draft.labels = [sheet.titles[words[0]]]
        elif not words and few and len(sheet) >= _FEWEST_ROWS:
            sizes = [len(distinct[column]) for column in others]
            are_flags = all(flag_in(word) is not None for column in others for word in distinct[column])
            if max(sizes) >= 1.5 * min(sizes) and not are_flags:  # Several labels, as in a captcha, have one alphabet.
                every = [word for column in others for word in ("--label", column + 1)]
                raise draft.several(
                    f"{path.name} has several columns that could be the label",
                    [*(["--label", c + 1] for c in few), every],
                )
