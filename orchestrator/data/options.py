"""The `data`, `convert` and `mean` sections of the pipeline file."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from orchestrator.data.cells import whole_in
from orchestrator.data.memory import RECORDED, InMemory
from orchestrator.errors import printable
from orchestrator.formats.decoders import MAX_PIXELS
from orchestrator.formats.images import Interpolation
from orchestrator.formats.placement import Fit
from orchestrator.options import (
    Count,
    ExistingPath,
    Number,
    Options,
    Whole,
    anchored,
    as_list,
    existing,
    matching,
    mistake,
    one_of,
    spelled,
)

SplitName = Literal["train", "val", "test"]
ColumnType = Literal["number", "category", "date"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Meaning = Annotated[Literal["absent", "present", "ignore"], BeforeValidator(lambda value: _meaning(value))]
Location = Path | dict[str, Path] | InMemory
"""One source, a store for each field, or a Python program's own samples."""
_FRACTION = re.compile(r"(?P<number>\d*[.,]?\d+) *(?:(?P<percent>%)|/ *(?P<parts>[1-9]\d*))?", re.ASCII)
_FOLD = re.compile(r"(\d{1,9}) *(?:/|of) *(\d{1,9})", re.ASCII | re.IGNORECASE)
_ALL_FOLDS = "to run all five, add `folds=5` to the command"


def _location(value: Any) -> Location:
    if isinstance(value, InMemory):
        return value
    if isinstance(value, str) and value.startswith(RECORDED):
        fix = 'give them again, as in orchestrator.run(FILE, {"data.train": (x, y)}), or name a file that has them'
        raise mistake("these samples were given from Python, and no copy of them was kept", fix)
    if not isinstance(value, Mapping):
        return anchored(value) if matching(anchored(value)) else existing(value)
    if "data" not in value:
        raise mistake("a mapping of stores needs one named `data`", "write {data: images_lmdb, label: labels_lmdb}")
    return {str(field): existing(path) for field, path in value.items()}


def _location_or_fraction(value: Any) -> Location | float:
    if isinstance(value, str) and (written := _FRACTION.fullmatch(value)) and not anchored(value).exists():
        value = float(written["number"].replace(",", ".")) / float(
            written["parts"] or (100 if written["percent"] else 1)
        )
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _location(value)
    if not 0 <= value < 1:
        raise mistake(f"a validation fraction is at least 0 and below 1, got {value}", "write 0.2 for a fifth of train")
    return float(value)


def fold_numbers(value: Any) -> tuple[int, int]:
    """Which one, from 1, and of how many."""
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    if not (written := _FOLD.fullmatch(text)):
        raise mistake(f"expected one fold of several, got `{value}`", f"write 2/5 for the second of five; {_ALL_FOLDS}")
    number, count = map(int, written.groups())
    if count < 2:
        raise mistake(f"cross-validation needs at least 2 folds, got {count}", "write 2/5 for the second of five")
    if not 1 <= number <= count:
        raise mistake(f"there is no fold {number} of {count}", f"write one from 1/{count} to {count}/{count}")
    return number, count


def _fold(value: Any) -> str:
    return "{}/{}".format(*fold_numbers(value))


def _words(value: Any) -> tuple[str, ...]:
    words = as_list(value)
    for word in words:
        if isinstance(word, bool) or not isinstance(word, str | int | float):
            raise mistake(f"expected a name, got {word!r}", "put the name in quotes")
    return tuple(printable(str(word)) for word in words)


def _classes(value: Any) -> Path | tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return existing(value)
    names = _words(value)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise mistake(f"the class `{twice[0]}` is listed twice", "give each class a name of its own")
    if not names:
        raise mistake("the list of classes is empty", "list the names, or leave the key out")
    return names


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise mistake(f"`{name}` is not a known encoding", "write one such as utf-8, gbk, big5 or cp1252") from None
    return codecs.lookup(name).name


def _size(value: Any) -> tuple[int, int]:
    written = value if isinstance(value, list | tuple) else [value, value]
    sizes = [whole_in(str(size)) or 0 for size in written]
    if len(sizes) != 2 or min(sizes) < 1:
        raise mistake(f"expected a size in pixels, got {value!r}", "write [height, width], or one number for a square")
    if sizes[0] * sizes[1] > MAX_PIXELS:
        raise mistake(f"{sizes[0]}×{sizes[1]} is over {MAX_PIXELS // 10**6} megapixels", "give a smaller size")
    return sizes[0], sizes[1]


def _meaning(value: Any) -> str:
    return spelled({"0": "absent", "1": "present"}.get(str(value), value), ("absent", "present", "ignore"))


def _decimal(value: Any) -> str:
    return spelled({"point": ".", "dot": ".", "comma": ","}.get(str(value).casefold(), value), (".", ","))


def _types(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise mistake("types are a mapping by title", "write {postcode: category, sold: date}")
    return {_words(title)[0]: kind for title, kind in value.items() if kind is not None}


def _pattern(value: str) -> str:
    try:
        groups = re.compile(value).groups
    except (re.error, RecursionError, OverflowError) as error:
        raise mistake(f"this is no regular expression: {error}", "write one such as '^([a-z]+)_'") from None
    if groups != 1:
        raise mistake(f"the pattern has {groups} groups", "put brackets around the label alone, as in '^([a-z]+)_'")
    return value


Title = Annotated[str, BeforeValidator(lambda value: _words([value])[0], json_schema_input_type=str | int)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words, json_schema_input_type=str | list[str | int])]


class Columns(Options):
    path: Title | None = Field(
        None, description="The column of image paths, or of their ids. Default: the one that holds image names."
    )
    label: Words = Field(
        (), description="The column of labels, or a list of them. Default: `label` or `class`, else all the others."
    )
    group: Title | None = Field(
        None, description="Rows that share this column's value stay on one side of a fraction. Default: `group`."
    )
    features: Words = Field(
        (),
        description="The input columns. Default: all the others but ids, constants and free text. "
        "Beside images they are a second input, and there are none by default.",
    )
    ignore: Words = Field((), description="Columns to leave out.")
    split: Title | None = Field(
        None, description="The column whose values name train, val and test. Default: one that plainly does."
    )
    types: Annotated[
        dict[str, Annotated[ColumnType, one_of("number", "category", "date")]], BeforeValidator(_types)
    ] = Field({}, description="By title: number, category or date. Default: as the column's cells show.")


class DataOptions(Options):
    train: Annotated[Location, BeforeValidator(_location)] = Field(
        description="The training samples: a list, table, class folders, LMDB, LevelDB, HDF5, npz or IDX. "
        "A mapping such as {data: images_lmdb, label: labels_lmdb} reads several stores in step; under `segment` "
        "it may name a folder of images and one of masks."
    )
    val: Annotated[Location | float, BeforeValidator(_location_or_fraction)] = Field(
        0.2, description="The validation samples, or the fraction of train to hold out; 0 for no validation."
    )
    fold: Annotated[str, BeforeValidator(_fold)] | None = Field(
        None,
        description="One fold of a cross-validation, in place of `val`: 2/5 validates on the second of five parts of "
        "train. The command's `folds=5` runs all five.",
    )
    test: Annotated[Location, BeforeValidator(_location)] | None = Field(
        None, description="Samples that are scored once at the end; with no labels, or only one, they are predicted."
    )
    root: ExistingPath | None = Field(
        None, description="The folder that paths inside lists start from. Default: the list's folder."
    )
    val_root: ExistingPath | None = Field(None, description="The same for the validation list. Default: `root`.")
    test_root: ExistingPath | None = Field(None, description="The same for the test list. Default: `root`.")
    classes: (
        Annotated[Path | tuple[str, ...], BeforeValidator(_classes, json_schema_input_type=str | list[str | int])]
        | None
    ) = Field(
        None,
        description="The names of the classes or targets: a file with one a line, or a list. "
        "For masks, each may have its value or colour beside it.",
    )
    task: str = "classify"  # The pipeline's schema knows the tasks, and describes this key.
    on_error: Annotated[Literal["fail", "skip"], one_of("fail", "skip")] = Field(
        "fail", description="`skip` leaves out, and lists, the samples that cannot be read."
    )
    ignore_label: Words = Field(
        (),
        description="Under `segment`, the mask values, colours or classes that count in no loss and no score, or "
        "`none`. Default: 255 where it stands beside small indices, and negative values.",
    )
    renumber: bool = Field(
        True, description="Number labels that are not 0, 1, 2... in order. False uses them as indices, as Caffe does."
    )
    split_seed: Whole = Field(0, description="Picks which samples a validation fraction, or each fold, holds out.")
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        None, description="The encoding of lists, CSV and class files, such as gbk. Default: detected."
    )
    columns: Columns = Field(default_factory=Columns, description="Which columns of a table hold what.")
    decimal: Annotated[Literal[".", ","], BeforeValidator(_decimal)] | None = Field(
        None, description="A table's decimal mark, where the file itself leaves it open."
    )
    date_order: Annotated[DateOrder, one_of("dmy", "mdy", "ymd")] | None = Field(
        None, description="How to read a date such as 01/02/03, where the file itself leaves it open."
    )
    missing: Words = Field((), description="Further words or numbers that mean a blank in a table, such as -999.")
    sheet: Title | None = Field(None, description="The sheet of a workbook. Default: the fullest.")
    shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=3)] | None = Field(
        None, description="Reads a table's numbers as an image's pixels: [height, width] or [channels, height, width]."
    )
    label_pattern: Annotated[str, AfterValidator(_pattern)] | None = Field(
        None,
        description="For images without labels: a regular expression whose one group finds the label in each path.",
    )
    blank_label: Meaning | None = Field(
        None,
        description="Under `multilabel`, what a blank means in a class's column. "
        "Default: `absent` where the columns have no 0 or -1, else `ignore`: it counts in no loss and no score.",
    )
    unsure_label: Meaning | None = Field(
        None, description="The same for -1. Default: `absent` where the columns have no 0, else `ignore`."
    )
    keys: dict[str, str] = Field(
        {},
        description="For HDF5 and npz, the array behind each field, such as {data: X, label: y}. `group` keeps rows "
        "on one side of a fraction; any other field becomes an input of the network.",
    )
    layout: Annotated[Literal["nchw", "nhwc"], one_of("nchw", "nhwc")] | None = Field(
        None, description="Where four-axis arrays have their channels. Default: nchw, unless they look channels-last."
    )
    colour: Annotated[Literal["rgb", "bgr"], one_of("rgb", "bgr")] = Field(
        "rgb", description="The order of the channels in three-channel arrays. Datums are always BGR."
    )

    @model_validator(mode="before")
    @classmethod
    def _not_folds(cls, written: Any) -> Any:
        if isinstance(written, Mapping) and "folds" in written:
            count = written["folds"] if type(written["folds"]) is int and written["folds"] > 1 else 5
            fix = f"remove it, and add `folds={count}` to the command; `data.fold: 1/{count}` runs one fold alone"
            raise mistake("cross-validation is asked for on the command line", fix, at="folds")
        return written

    @property
    def validates(self) -> bool:
        return self.fold is not None or self.val != 0

    @field_serializer("train", "val", "test", mode="wrap")
    def _recorded(self, source: Any, serialize: Any) -> Any:
        return str(source) if isinstance(source, InMemory) else serialize(source)

    def root_of(self, split: SplitName) -> Path | None:
        return {"val": self.val_root, "test": self.test_root}.get(split) or self.root


class ConvertOptions(Options):
    backend: Annotated[Literal["lmdb", "hdf5"], one_of("lmdb", "hdf5")] = Field(
        "lmdb", description="The kind of store to write."
    )
    resize: Annotated[tuple[int, int], BeforeValidator(_size, json_schema_input_type=int | tuple[int, int])] | None = (
        Field(None, description="Height and width; one number means a square. Needed where sizes differ.")
    )
    fit: Annotated[Fit, one_of("squash", "crop", "pad")] = Field(
        "squash", description="How another aspect ratio is resized: stretched, cut to its centre, or padded with black."
    )
    interpolation: Annotated[Interpolation, one_of("bilinear", "bicubic")] = Field(
        "bilinear",
        description="How pixels are resized: `bilinear` as in Caffe, or `bicubic` as in timm, which also smooths an "
        "image that it shrinks.",
    )
    channels: Count | None = Field(
        None, description="1 for grey, 3 for colour. Default: as the images are. Other numbers of channels are kept."
    )
    depth: Annotated[Literal[8, 16, 32], BeforeValidator(lambda bits: whole_in(str(bits)) or bits)] | None = Field(
        None,
        description="Bits to keep of an image file's values; 32 is for floats. Default: as many as the images have.",
    )
    pixels: Annotated[Literal["all", "caffe"], one_of("all", "caffe")] = Field(
        "all",
        description="`all` lays transparent images over grey, and makes a TIFF's pages and bands channels. "
        "`caffe` reads what Caffe reads: no alpha, the first page's first three bands, and by default 8 bits.",
    )
    encoded: Annotated[bool | Literal["jpg", "png"], BeforeValidator(lambda v: "jpg" if v == "jpeg" else v)] = Field(
        False,
        description="Store compressed images, for sets too large raw. `true` keeps a file that needs no change, and "
        "writes JPEGs again as JPEG and the rest as PNG; `jpg` or `png` picks the format.",
    )
    reduced_decoding: bool = Field(
        False, description="Decode large JPEGs at 1/2, 1/4 or 1/8 size before resizing: faster, but pixels differ."
    )

    categories: Annotated[Literal["one_hot", "index"], one_of("one_hot", "index")] = Field(
        "one_hot",
        description="How a table's categories reach the network: a 0 or 1 for each, or as indices after all the "
        "numbers, for an Embed layer.",
    )

    @model_validator(mode="after")
    def _encodable(self) -> Self:
        if self.encoded and self.backend != "lmdb":
            raise mistake("only LMDB can hold encoded images", "use `backend: lmdb`, or drop `encoded`", at="encoded")
        if self.encoded and self.depth in (16, 32):
            raise mistake("encoded images have 8 bits, as in Caffe", "drop `encoded` or `depth`", at="encoded")
        return self


class MeanOptions(Options):
    kind: Annotated[Literal["image", "channel", "none"], one_of("image", "channel", "none")] = Field(
        "channel", description="What is subtracted: the mean training sample, each channel's mean, or nothing."
    )
    file: ExistingPath | None = Field(
        None, description="A mean to use instead: a .binaryproto or .npy, BGR as in Caffe."
    )
    values: (
        Annotated[
            tuple[Number, ...],
            Field(min_length=1),
            BeforeValidator(as_list, json_schema_input_type=float | list[float]),
        ]
        | None
    ) = Field(None, description="A mean to use instead: one number, or one for each channel (RGB for colour).")
    std: bool = Field(False, description="Also divide by each channel's or feature's standard deviation in train.")

    @property
    def is_measured(self) -> bool:
        """Whether it depends on the training samples."""
        return self.std or not (self.file or self.values or self.kind == "none")

    @model_validator(mode="after")
    def _one_mean(self) -> Self:
        if self.file is not None and self.values is not None:
            raise mistake("`file` and `values` both give the mean", "keep one of them", at="values")
        return self
