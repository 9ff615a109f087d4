"""The titles that people give their columns, and the names that they give their splits."""

import json
import re
from collections.abc import Iterable

from orchestrator.data.cells import clean
from orchestrator.data.options import SplitName
from orchestrator.errors import listing

PATH_TITLES = {
    *("path", "file", "filename", "filepath", "image", "imagepath", "imagename", "imagefile", "img", "imgpath"),
    *("路径", "文件名"),
}
IMAGE_ID_TITLES = {"imageid", "imgid", "photoid", "pictureid"}
LABEL_TITLES = ("label", "labels", "class", "classes", "target", "category", "tags", "classname", "标签", "类别")
BOOKKEEPING_TITLES = {"", "#", "id", "index", "unnamed0", "row", "indexlevel0"}
KNOWN_TITLES = PATH_TITLES | set(LABEL_TITLES)

COLUMNS_TRIED = 200
"""Of a wide table, for whatever is guessed from its cells."""
SPLIT_WORDS: dict[SplitName, tuple[str, ...]] = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing", "t10k"),
}


def folded(title: str) -> str:
    return re.sub(r"[\s_:\-]", "", clean(title).removeprefix("# ").casefold())


def words_in(name: str) -> list[str]:
    """`PassengerId` and `passenger_id` have the same two."""
    return re.findall(r"t10k|[^\W\d_]+|\d+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def quoted(titles: Iterable[str], limit: int = 6) -> str:
    return listing((f"`{title[:60]}`" for title in titles), limit)


def in_yaml(title: str) -> str:
    """As it can be pasted into a list or a mapping of a pipeline file."""
    is_name = re.fullmatch(r"[^\W\d][\w.$-]*(?: [\w.$-]+)*", title)
    is_plain = is_name and title.casefold() not in ("true", "false", "null")
    return title if is_plain else json.dumps(title, ensure_ascii=False)
