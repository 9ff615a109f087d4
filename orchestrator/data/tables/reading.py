"""A table's samples: a row each, with an image, or with the columns that the network reads, or with both."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from orchestrator.data.columns import ArrayColumn, Column, Fault, Field, FileColumn, blocks
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.names import PickedNames, RowNames
from orchestrator.data.options import Columns, SplitName
from orchestrator.data.readers.paths import listed_files, root_for
from orchestrator.data.readers.reader import Request
from orchestrator.data.samples import MAX_FILES, Samples, Skipped, WrittenLabels, also_in, group_hashes
from orchestrator.data.tables.column import FEATURES, Feature, TableColumn, are_plain
from orchestrator.data.tables.labels import written_labels
from orchestrator.data.tables.pictures import BlobColumn, array_column, arrays_in, holds_arrays, is_short, square_shape
from orchestrator.data.tables.roles import assign_roles, is_bookkeeping
from orchestrator.data.tables.sheet import Sheet, is_untitled
from orchestrator.data.tables.splits import SPLITS, is_about_splits, row_splits
from orchestrator.data.tables.titles import COLUMNS_TRIED, in_yaml, quoted, words_in
from orchestrator.data.tables.totals import total_rows
from orchestrator.data.tables.types import Typed, typed_columns
from orchestrator.data.tables.unused import EMPTY, ID, unused_finding, why_unused
from orchestrator.errors import Finding, InputError, Place, Problem, Problems, counted, listing
from orchestrator.formats.arrays import MemoryArray
from orchestrator.formats.grid import as_texts, cells_digest
from orchestrator.workspace.files import content_key

_SKIP = "or set `data.on_error: skip` to leave these rows out"
Source = Callable[[np.ndarray], Column]
"""A field, for some of the sheet's rows."""


def table_samples(sheet: Sheet, request: Request) -> Samples:
    reading = _Reading(sheet, request)
    if request.split != "train" or reading.roles.split is None:
        return reading.samples(np.arange(len(reading.sheet)), reading.findings, reading.notes)
    return reading.by_split()


class _Reading:
    def __init__(self, whole: Sheet, request: Request) -> None:
        self._request, self._whole, self._problems = request, whole, Problems()
        self.roles = roles = assign_roles(whole, request)
        self.notes, self.findings = [*whole.notes, *roles.notes], list[Finding]()
        self._unread, self._left_out = list[Problem](), dict[int, str]()
        """The reason for each row that is no sample, by its position in the whole sheet."""
        self._without_totals_and_broken_rows()
        self._positions = np.delete(np.arange(len(whole)), list(self._left_out))
        self.sheet = whole.without(self._left_out)
        self._chosen: list[int] = []
        self._sources = self._inputs() if len(self.sheet) else {}
        has_labels = len(self.sheet) and roles.labels and request.labelled
        if has_labels and request.wants_masks and self._sources.keys() == {"data"}:
            self._read_masks(roles.labels[0])
        self._labels = self._read_labels() if has_labels and "label" not in self._sources else None
        self._groups = (
            None
            if roles.group is None or not request.labelled or not len(self.sheet)
            else self._read_groups(roles.group)
        )
        self._splits = self._read_splits(roles.split) if roles.split is not None and len(self.sheet) else None
        if request.options.on_error == "fail" or len(self._left_out) == len(whole):
            self._problems.add(*self._unread)
        self._problems.raise_any()

    def _refuse(self, rows: Sequence[int], reasons: Sequence[str], fix: str) -> None:
        """One message for all the rows, which are positions in the whole sheet."""
        if len(rows):
            lines, new = self._whole.lines[rows], sum(row not in self._left_out for row in rows)
            more = also_in(lines[1:].tolist())
            fix += f", {_SKIP}" * self._request.labelled
            self._unread.append(Problem(reasons[0] + more, fix, Place(self._whole.path, int(lines[0])), count=new))
            self._left_out.update(zip(rows, reasons, strict=True))

    def _refuse_cells(self, column: int, rows: np.ndarray, wrong: str, fix: str) -> None:
        cells = self.sheet.texts(column, rows)
        reasons = [
            f"in the column `{self.sheet.titles[column]}`, {f'`{cell[:60]}`' if cell else 'a blank'} {wrong}"
            for cell in cells
        ]
        self._refuse(self._positions[rows].tolist(), reasons, fix)

    def _without_totals_and_broken_rows(self) -> None:
        sheet, roles, grid = self._whole, self.roles, self._whole.grid
        totals = total_rows(sheet) if self._request.labelled else []
        if roles.path is not None:  # A row with an image is a sample, whatever else it says.
            totals = [
                row
                for row in totals
                if not is_sample_name(str(sheet.cells(roles.path)[row])) and roles.path not in grid.blobs
            ]
        self._left_out |= dict.fromkeys(totals, Fault.TOTAL)
        if totals:
            message = f"Left out of {sheet.path.name}, as a total: line {listing(sheet.lines[totals].tolist())}."
            self.findings.append(Finding("total_row", len(totals), message, self._names(np.array(totals))))
        # A row may end before the cells that are not needed.
        labels = [] if self._request.task.may_be_empty or self._request.split == "test" else roles.labels
        inputs = roles.features or ([] if roles.path is not None else roles.others)
        needed = 1 + max([roles.path or 0, *labels, *(c for c in inputs if not is_bookkeeping(sheet, c))])
        width, broken = len(sheet.titles), defaultdict[str, dict[int, str]](dict)
        positions = dict(zip(sheet.rows.tolist(), range(len(sheet)), strict=True)) if grid.ragged or grid.faults else {}
        for row in sorted((grid.ragged.keys() | grid.faults.keys()) & positions.keys()):
            cells = grid.ragged.get(row, ())
            reason = f"the row has {len(cells)} cells, and the table {width}"
            if row in grid.faults:
                broken["correct the line"][positions[row]] = grid.faults[row]
            elif any(cells[width:]):
                broken[f"put quotes around any cell with a {grid.delimiter!r} in it"][positions[row]] = reason
            elif len(cells) < needed and positions[row] not in self._left_out:
                broken[f"write a {grid.delimiter!r} for each blank cell too"][positions[row]] = reason
        for fix, reasons in broken.items():
            self._refuse(list(reasons), list(reasons.values()), fix)

    def _inputs(self) -> dict[str, Source]:
        sheet, roles, request = self.sheet, self.roles, self._request
        if roles.path is not None:
            reasons = self._beside(roles.others, "beside the images")
            self._tell_unused(reasons, "Columns in `data.columns.features` become a second input.")
            self._refuse_arrays(roles.features)
            return {"data": self._images(roles.path)} | ({FEATURES: self._table(FEATURES)} if roles.features else {})
        candidates = roles.features or roles.others
        arrays = [column for column in candidates[:COLUMNS_TRIED] if holds_arrays(sheet, column)]
        if len(arrays) == 1 and (not roles.features or len(candidates) == 1):
            reasons = self._beside([column for column in candidates if column != arrays[0]], "beside the arrays")
            if not is_short(sheet, arrays[0]) or set(reasons.values()) <= {ID}:
                self._tell_unused(
                    reasons, f"To train on them instead, put `{sheet.titles[arrays[0]]}` in `data.columns.ignore`."
                )
                return {"data": self._arrays(arrays[0])}
        self._refuse_arrays(candidates)
        is_table = not request.options.shape and (request.split == "train" or "data" in request.features)
        return {"data": self._table("data") if is_table else self._numbers()}

    def _refuse_arrays(self, columns: Sequence[int]) -> None:
        """A data frame's arrays are a whole input or none, unless they are asked for as a category."""
        sheet, is_train = self.sheet, self._request.split == "train"
        held = [sheet.titles[c] for c in columns if c in sheet.grid.arrays and c not in self.roles.types]
        if held and is_train:
            message = f"the cells of {quoted(held)} are arrays, which cannot stand beside other input columns"
            fix = (
                "name one alone in `data.columns.features`, list them in `data.columns.ignore`, "
                "give each value a column of its own, or give a dict of arrays"
            )
            raise InputError(Problem(message, fix, sheet.place))

    def _beside(self, columns: list[int], reason: str) -> dict[str, str]:
        sheet = self.sheet
        return {sheet.titles[c]: ID if is_bookkeeping(sheet, c) else reason for c in columns if sheet.first_texts(c)}

    def _tell_unused(self, reasons: Mapping[str, str], fix: str) -> None:
        self.findings += unused_finding(reasons, fix) if self._request.split == "train" else []

    def _images(self, column: int) -> Source:
        sheet, options = self.sheet, self._request.options
        if blobs := sheet.grid.blobs.get(column):
            return lambda rows: BlobColumn(blobs, sheet.rows[rows], sheet.files, sheet.titles[column])
        listed, root = np.array(sheet.texts(column), object), root_for(sheet.path, self._request)
        return lambda rows: listed_files(root, listed[rows].tolist(), options)

    def _arrays(self, column: int) -> Source:
        values, bad = arrays_in(self.sheet, column)
        self._chosen, options = [column], self._request.options
        self._refuse_cells(column, bad, f"is not {values[0].size:,} numbers, as the others are", "correct the cells")
        shape = options.shape or square_shape(values)
        return lambda rows: array_column(values[rows], shape, self.sheet, options)

    def _numbers(self) -> Source:
        """For pixels, and beside arrays: every number as it stands."""
        sheet, options = self.sheet, self._request.options
        others = [column for column in self.roles.others if not is_bookkeeping(sheet, column)]
        numeric = (c for c, each in zip(others, sheet.numbers(others), strict=True) if np.isfinite(each.values).any())
        self._chosen = self.roles.features or list(numeric)
        self._require_inputs({})
        unused = [] if self.roles.features else sorted(set(self.roles.others) - set(self._chosen))
        self._tell_unused(self._beside(unused, "no numbers"), "`data.shape` takes numbers alone.")
        typed = typed_columns(sheet, self._chosen, options, {c: Feature(title=sheet.titles[c]) for c in self._chosen})
        self._check([replace(each, bad=np.flatnonzero(np.isnan(each.values))) for each in typed], self._chosen)
        values = _joined(typed, np.float32)
        return lambda rows: array_column(values[rows], options.shape, sheet, options)

    def _table(self, name: str) -> Source:
        sheet, roles, trained = self.sheet, self.roles, self._request.features.get(name)
        columns = roles.features or roles.others
        known = {column: Feature(title=sheet.titles[column], type=kind) for column, kind in roles.types.items()}
        if trained and len(trained) != len(columns):
            message = f"{counted(len(columns), 'column is', 'columns are')} given, and training had {len(trained)}"
            raise InputError(Problem(message, f"give {quoted(each.title for each in trained)}", sheet.place))
        typed = typed_columns(
            sheet, columns, self._request.options, dict(zip(columns, trained, strict=True)) if trained else known
        )
        by_column = dict(zip(columns, typed, strict=True))
        reasons = {} if roles.features or trained else self._unused(by_column)
        self._chosen = [column for column in columns if sheet.titles[column] not in reasons]
        self._require_inputs(reasons)
        shown = {
            title: why
            for title, why in reasons.items()
            if not (why == EMPTY and (is_untitled(title) or not sheet.has_header))
        }
        self._tell_unused(shown, "To use one, give its type in `data.columns.types`.")
        typed = [by_column[column] for column in self._chosen]
        self._check(typed, self._chosen)
        features = trained or [each.feature for each in typed]
        values = _joined(typed, np.float32 if are_plain(features) else np.float64)
        words = {position: each.words for position, each in enumerate(typed) if each.feature.type == "category"}
        origin = sheet.files, sheet.grid.marks_blanks, self._content() if self._request.labelled else ""
        return lambda rows: TableColumn(features, values if len(rows) == len(values) else values[rows], words, *origin)

    def _content(self) -> str:
        """A hash of the whole table. A workbook's sheets share their file."""
        whole = self._whole
        if whole.files:
            return content_key(self._request.hashes.of(whole.files), self._request.options.sheet)
        return content_key([cells_digest(column) for column in whole.grid.columns])

    def _unused(self, typed: Mapping[int, Typed]) -> dict[str, str]:
        sheet, reasons, titles = self.sheet, {}, set(self.sheet.titles)
        for column, each in typed.items():
            reason = why_unused(each, titles, sheet.grid.marks_blanks)
            if is_about_splits(each.feature.title):
                reason = reason or "it seems to name splits or folds, which `data.columns.split` takes"
            elif sheet.has_header and is_bookkeeping(sheet, column) and not (each.values % 1 > 0).any():
                reason = reason or ID
            if reason and column not in self.roles.types:
                reasons[each.feature.title] = reason
        if len(typed) == len(reasons):  # A run of numbers is then what there is to learn from.
            runs = (c for c, each in typed.items() if each.feature.type == "number" and not is_bookkeeping(sheet, c))
            spared = {sheet.titles[c] for c in runs if words_in(sheet.titles[c])[-1:] != ["id"]}
            return {title: why for title, why in reasons.items() if title not in spared or why == EMPTY}
        return reasons

    def _require_inputs(self, reasons: Mapping[str, str]) -> None:
        if not self._chosen:
            left = listing(f"`{title}` is {why}" for title, why in reasons.items())
            fix = "if it names images, give it as `data.columns.path`; " * (ID in reasons.values())
            message = "no column holds images, or anything else to learn from" + f": {left}" * bool(left)
            raise InputError(Problem(message, f"{fix}`data.columns.features` names the inputs", self.sheet.place))

    def _check(self, typed: Sequence[Typed], columns: Sequence[int], may_be_words: bool = True) -> None:
        by_fix = defaultdict(list)  # One key settles all that are alike.
        for each in typed:
            if each.problem:
                by_fix[each.problem.fix].append((each.problem, each.feature.title))
        for (problem, _), *others in by_fix.values():
            more = f"; so too in {quoted(title for _, title in others)}" * bool(others)
            self._problems.add(replace(problem, message=problem.message + more))
        for column, each in zip(columns, typed, strict=True):
            if len(each.bad) and not each.problem:
                feature = each.feature
                retype = f", or write `data.columns.types: {{{in_yaml(feature.title)}: category}}`"
                fix = "correct the cells, or list words that mean a blank in `data.missing`" + retype * (
                    may_be_words and self._request.split == "train"
                )
                wrong = f"is not a {feature.type}" + f" in {feature.unit}" * bool(feature.unit)
                self._refuse_cells(column, each.bad, wrong, fix)

    def _read_labels(self) -> WrittenLabels | None:
        labels, is_missing, typed = written_labels(self.sheet, self.roles.labels, self._request)
        self._check(typed, self.roles.labels[: len(typed)], may_be_words=False)
        if is_missing.all() or not (typed or any(map(any, labels.values))):
            return None
        self._has_label = ~is_missing
        return labels

    def _read_masks(self, column: int) -> None:
        """They are a field, as the images are."""
        sheet, masks = self.sheet, self._images(column)
        has_one = np.ones(len(sheet), bool) if column in sheet.grid.blobs else np.array(sheet.texts(column)) != ""
        if column in sheet.grid.arrays:
            values, bad = arrays_in(sheet, column)
            masks, has_one = lambda rows: ArrayColumn(MemoryArray(values[rows])), ~np.isin(np.arange(len(sheet)), bad)
        self._has_label, self._sources["label"] = has_one, masks

    def _read_groups(self, column: int) -> np.ndarray:
        words, codes = self.sheet.words(column)
        is_blank = np.array([not word for word in words])[codes]
        self._refuse_cells(column, np.flatnonzero(is_blank), "names no group", "give each row its group")
        return group_hashes(words)[codes]

    def _read_splits(self, column: int) -> np.ndarray:
        splits, title = row_splits(self.sheet, column), self.sheet.titles[column]
        if self._request.split == "train":
            fix = f"write train, val or test, or put `{title}` in `data.columns.ignore`"
            self._refuse_cells(column, np.flatnonzero(splits < 0), "names no split", fix)
        elif self._request.labelled and (count := int((splits == 0).sum())):
            self.notes.append(
                f"{self.sheet.path}: all rows are taken, though the column `{title}` gives {count:,} to train"
            )
        return splits

    def _names(self, positions: np.ndarray) -> tuple[str, ...]:
        return tuple(RowNames(self._whole.path.name, len(self._whole)).at_rows(positions[:MAX_FILES].tolist()))

    def by_split(self) -> Samples:
        """Train's, with the others among its `parts`."""
        assert self._splits is not None and self.roles.split is not None
        rows = {split: np.flatnonzero(self._splits == number) for number, split in enumerate(SPLITS)}
        counts = ", ".join(f"{len(own):,} {split}" for split, own in rows.items() if len(own))
        note = f"{self.sheet.path}: the column `{self.sheet.titles[self.roles.split]}` gives the splits: {counts}"
        parts = {
            split: self.samples(own, [], [], split) for split, own in rows.items() if len(own) and split != "train"
        }
        train = self.samples(
            rows["train"], self.findings, self.notes + [note] * (not self._request.options.columns.split)
        )
        return replace(train, parts={split: part for split, part in parts.items() if len(part)})

    def samples(
        self, rows: np.ndarray, findings: list[Finding], notes: list[str], part: SplitName | None = None
    ) -> Samples:
        """Of these rows, without those that have no label or are left out. A `part` need not tell of the latter."""
        whole, labels, left_out = self._whole, self._labels, {} if part else dict(self._left_out)
        rows = rows[~np.isin(self._positions[rows], list(self._left_out))]
        sources = dict(self._sources)
        if (labels or "label" in sources) and not self._has_label[rows].any():
            labels, _ = None, sources.pop("label", None)
        elif (labels or "label" in sources) and len(lacking := self._positions[rows[~self._has_label[rows]]]):
            rows, left_out = rows[self._has_label[rows]], left_out | dict.fromkeys(lacking.tolist(), Fault.NO_LABEL)
            titles = quoted(whole.titles[column] for column in self.roles.labels)
            message = f"Left out of {whole.path.name}: {counted(len(lacking), 'row')} with nothing in {titles}."
            findings = [*findings, Finding("unlabelled", len(lacking), message, self._names(lacking))]
        columns = {name: source(rows) for name, source in sources.items()}
        numbered, files = RowNames(whole.path.name, len(whole)), columns.get("data")
        has_folds = self._request.options.fold and self._request.split == "train" and not part
        return Samples(
            whole.path,
            files.names if isinstance(files, FileColumn) else PickedNames(numbered, self._positions[rows]),
            columns,
            labels and labels.only(rows),
            self.sheet.lines[rows],
            None if self._groups is None else self._groups[rows],
            self._choice(),
            findings,
            notes,
            [
                Skipped(numbered.at(row), whole.path.name, int(whole.lines[row]), left_out[row])
                for row in sorted(left_out)
            ],
            self._unread,
            row_hashes=self._row_hashes(rows) if has_folds and not isinstance(files, FileColumn) else None,
        )

    def _row_hashes(self, rows: np.ndarray) -> np.ndarray | None:
        """Without the columns that only number the rows, and so change with their order."""
        sheet = self.sheet
        columns = [column for column in range(len(sheet.titles)) if not is_bookkeeping(sheet, column)]
        if not columns or sheet.grid.blobs or sheet.grid.arrays:
            return None
        hashes = np.zeros(len(rows), np.uint64)
        for block in blocks(len(rows), Field((len(columns),), "float64")):
            cells = (as_texts(sheet.grid.columns[column].take(sheet.rows[rows[block]])) for column in columns)
            lines = pc.binary_join_element_wise(*(each.cast(pa.binary()) for each in cells), b"\0").to_pylist()
            hashes[block] = np.fromiter(map(xxhash.xxh3_64_intdigest, lines), np.uint64)
        return hashes

    def _choice(self) -> Columns | None:
        """For the other splits and new data to follow."""
        sheet, roles, asked = self._whole, self.roles, self._request.options.columns
        if not sheet.has_header and roles.path is not None and not self._chosen:
            return None
        is_pinned = len(roles.labels) > 1 or roles.path is None or roles.notes or self._chosen
        picked = {"label": roles.labels if is_pinned else [], "features": self._chosen}
        return asked.model_copy(update={key: tuple(sheet.titles[c] for c in own) for key, own in picked.items() if own})


def _joined(typed: Sequence[Typed], dtype: type) -> np.ndarray:
    values: np.ndarray = np.empty((len(typed[0].values), len(typed)), dtype)
    for position, each in enumerate(typed):
        values[:, position] = each.values
    return values
