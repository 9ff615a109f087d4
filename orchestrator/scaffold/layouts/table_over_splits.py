"""One table for the images of train/ and test/ together, whose folders then say the split."""

import functools
from pathlib import Path

from orchestrator.data.readers.paths import completed, tidy
from orchestrator.data.tables.roles import assign_roles
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import is_plain_folder, split_of


@layout(55)
def table_over_splits(draft: Draft) -> None:
    sheet, root = draft.sheet(draft.train), draft.roots.get("train")
    if (
        not sheet
        or not root
        or draft.made
        or any(not is_plain_folder(path) for split, path in draft.sources.items() if split != "train")
    ):
        return
    roles = assign_roles(sheet, draft.request(labelled=False))
    if roles.path is None or roles.split is not None:
        return
    names = completed(root, [tidy(name) for name in sheet.texts(roles.path)])
    of_folder = functools.cache(
        lambda folder: next(filter(None, (split_of(Path(part)) for part in folder.split("/"))), "")
    )
    splits = [of_folder(name.rpartition("/")[0]) for name in names]
    if "train" in splits and len(set(splits) - {""}) > 1 and splits.count("") < len(splits) / 10:
        others = [column for column in range(len(sheet.titles)) if column != roles.path]
        titles = [sheet.titles[column] if sheet.has_header else f"column {column + 1}" for column in others]
        rows = zip(
            names,
            *map(sheet.texts, others),
            (split or "train" for split in splits),
            strict=True,
        )
        unlisted = {split: path for split, path in draft.sources.items() if split not in splits}
        draft.make_table(["path", *titles, "split"], rows, root, f"{sheet.path.name} and the folders of the splits")
        draft.sources |= unlisted
