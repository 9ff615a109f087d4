"""Paths that start elsewhere than beside their list, and ids without an extension or a folder."""

from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.scaffold.draft import Draft, layout, shortened
from orchestrator.scaffold.finding import images_of
from orchestrator.scaffold.survey import image_folders, is_plain_folder, split_of


@layout(50)
def listed_images(draft: Draft) -> None:
    for split in (split for split in SPLIT_WORDS if split in draft.sources):
        if (split == "train" or "train" in draft.roots or is_plain_folder(draft.sources["train"])) and (
            named := images_of(draft, draft.sources[split], split)
        ):
            draft.roots[split] = named.root
            if named.column and "path" not in draft.columns:
                draft.columns["path"] = named.column
                draft.notes.append(f"`{named.column}` is taken to name the images in {shortened(named.root)}.")
    # labels.csv may name the images of train/ alone, and those of test/ are to be predicted.
    root = draft.roots.get("train")
    if root and split_of(root) == "train" and "test" not in draft.sources:
        beside = [path for path in image_folders(root.parent) if split_of(path) == "test" and not image_folders(path)]
        draft.sources |= {"test": beside[0]} if beside else {}
