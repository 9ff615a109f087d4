"""cat/train/1.jpg, cat/test/2.jpg: a folder for each split inside each class's."""

from pathlib import Path

from orchestrator.data.readers.folders import walk
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.survey import image_folders, split_of


@layout(25)
def splits_in_classes(draft: Draft) -> None:
    classes = [] if draft.train else image_folders(draft.folder)
    if len(classes) < 2 or any(map(split_of, classes)):
        return
    for folder in classes:
        inner = image_folders(folder)
        if not inner or not all(split_of(path) and not image_folders(path) for path in inner):
            return
    names = [name for name, is_image in walk(draft.folder) if is_image and name.count("/") == 2]
    rows = ([name, name.split("/")[0], split_of(Path(name).parent) or ""] for name in names)
    draft.make_table(["path", "label", "split"], rows, draft.folder, "the folders of the classes and their splits")
