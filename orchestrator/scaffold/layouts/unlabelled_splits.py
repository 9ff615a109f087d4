"""A validation set without labels can only be predicted, as a test set is."""

from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import image_folders, is_plain_folder


@layout(85)
def unlabelled_splits(draft: Draft) -> None:
    val = draft.sources.get("val")
    if val and is_plain_folder(val) and not image_folders(val) and "label_pattern" not in draft.keys:
        del draft.sources["val"]
        if "test" not in draft.sources:
            draft.sources["test"] = val
            draft.notes.append(f"{val.name} has no labels, so it is predicted and not scored.")
