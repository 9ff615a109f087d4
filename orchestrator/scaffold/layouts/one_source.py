"""No splits: one table, list or store, or else class folders."""

from orchestrator.data.readers.reader import recognise
from orchestrator.errors import listing
from orchestrator.scaffold.draft import BY_FOLDER, Draft, layout
from orchestrator.scaffold.finding import names_images
from orchestrator.scaffold.survey import folders_in, has_images, image_folders, sources_in, split_of, unwrapped

_MOST_FOLDERS = 30


@layout(35)
def one_source(draft: Draft) -> None:
    if draft.train:
        return
    copy = draft.folder / draft.folder.name
    if copy.is_dir() and {path.name for path in image_folders(copy)} & {
        path.name for path in image_folders(draft.folder)
    }:
        draft.folder = copy  # Some archives hold everything twice.
    inner = folders_in(draft.folder)
    found = sources_in(draft.folder) or [
        path for each in inner[:_MOST_FOLDERS] if not has_images(each) for path in sources_in(each)
    ]
    found = [path for path in found if not split_of(path)] or found
    pictures = image_folders(draft.folder)
    if has_images(draft.folder):
        naming = [path for path in found if names_images(draft, path, "train")]
        stores = [path for path in found if recognise(path) not in ("list", "table")]
        has_classes = len(pictures) > 1 or any(image_folders(path) for path in pictures)
        found = naming or ([] if has_classes else stores or [path for path in found if draft.sheet(path)])
    if len(found) > 1:
        raise draft.several(
            f"each of {listing(path.name for path in found)} could be the data", [[path] for path in found]
        )
    inside = {tuple(each.name for each in image_folders(path)) for path in ([] if found else pictures[:_MOST_FOLDERS])}
    if len(pictures) > 1 and len(inside) == 1 and len(inside.pop()) > 1 and draft.labels != [BY_FOLDER]:
        what = f"the classes could be {listing(path.name for path in pictures)}, or the folders that each of them has"
        raise draft.several(what, [*([path] for path in pictures), ["--label", BY_FOLDER]])
    draft.sources["train"] = (
        found[0]
        if found
        else unwrapped(pictures[0])
        if len(pictures) == 1 and not has_images(draft.folder, 0)
        else draft.folder
    )
    # adult.data has its test set in adult.test.
    for path in sources_in(draft.folder) if found else ():
        if (split := split_of(path)) and path.name.partition(".")[0] == found[0].name.partition(".")[0]:
            draft.sources.setdefault(split, path)
