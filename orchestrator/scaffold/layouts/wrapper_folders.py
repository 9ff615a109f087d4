"""archive/data/...: folders that hold nothing but the next."""

from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import is_plain_folder, unwrapped


@layout(10)
def wrapper_folders(draft: Draft) -> None:
    if is_plain_folder(draft.given):
        draft.folder = unwrapped(draft.given)
    else:
        draft.sources["train"] = draft.given
