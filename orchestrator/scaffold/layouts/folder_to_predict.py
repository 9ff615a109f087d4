"""yes/, no/ and pred/: among the classes, a folder of images that have none."""

from orchestrator.data.readers.folders import walk
from orchestrator.scaffold.draft import BY_FOLDER, Draft, layout
from orchestrator.scaffold.survey import image_folders, is_plain_folder

_NAMES = {"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled", "test", "testing"}


@layout(47)
def folder_to_predict(draft: Draft) -> None:
    train = draft.sources["train"]
    folders = image_folders(train) if is_plain_folder(train) and len(draft.sources) == 1 else []
    aside = [path for path in folders if path.name.lower() in _NAMES]
    if len(aside) == 1 and len(folders) > 2 and draft.labels != [BY_FOLDER]:
        names = [name for name, is_image in walk(train) if is_image and "/" in name]
        rows = ([name, name.partition("/")[0]] for name in names if not name.startswith(f"{aside[0].name}/"))
        draft.make_table(["path", "label"], rows, train, "the folders of the classes")
        draft.used.discard(train)
        draft.sources["test"] = aside[0]
        draft.notes.append(f"{aside[0].name}/ is taken for a test set; `--label {BY_FOLDER}` makes it a class.")
