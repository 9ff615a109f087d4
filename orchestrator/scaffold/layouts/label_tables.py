"""train/metadata.jsonl, train/_classes.csv, or labels.csv beside train/: a table that has a folder's labels."""

from orchestrator.errors import listing
from orchestrator.scaffold.draft import Draft, layout
from orchestrator.scaffold.finding import names_images
from orchestrator.scaffold.survey import has_images, image_folders, is_plain_folder, sources_in, split_of


@layout(40)
def label_tables(draft: Draft) -> None:
    for split, folder in list(draft.sources.items()):
        if not is_plain_folder(folder) or (folder == draft.folder == draft.given and not split_of(folder)):
            continue
        inside = sources_in(folder)
        found = [path for path in inside if not has_images(folder) or names_images(draft, path, split)]
        if not found and len(image_folders(folder)) < 2:
            around = [path for home in (draft.folder, folder.parent) for path in sources_in(home) if not split_of(path)]
            found = [
                path
                for path in dict.fromkeys(around)
                if path not in draft.sources.values() and names_images(draft, path, split, folder)
            ]
        if len(found) > 1 and split == "train":
            raise draft.several(
                f"each of {listing(path.name for path in found)} could have the labels", [[path] for path in found]
            )
        alike = [path for path in found if draft.train and path.name == draft.train.name]
        draft.sources[split] = next(iter(alike or found), folder)
