"""A table without images: its columns' types, the rows that are no samples, and the columns that are no inputs."""

import datetime

import numpy as np
import pandas as pd
import pytest

from tests.data.making import converted, findings, manifest_of, refusal, scanned


@pytest.fixture
def table(tmp_path):
    def write(*lines, name="t.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def column_of(path, split="train", **data):
    return manifest_of(path, **data).sources[split].columns["data"]


def one_column(table, cells, delimiter=",", **data):
    rows = [f'"{cell}"{delimiter}{"ab"[row % 2]}' for row, cell in enumerate(cells)]
    return column_of(table(f"value{delimiter}label", *rows), **data)


def days(*date):
    return (datetime.datetime(*date) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "-$3.50", "($7)"], [1200, -3.5, -7]),
        (["1.234,5 €", "12.000 €", "7 €"], [1234.5, 12000, 7]),
        (["1,234,567", "1,200", "12"], [1234567, 1200, 12]),
        (["1 234,5", "1'000", "−２"], [1234.5, 1000, -2]),
        (["12,34,567", "1,000", "5"], [1234567, 1000, 5]),
        (["12 kg", "3.5kg", "4 KG"], [12, 3.5, 4]),
        (["5%", "12.5 %", "0"], [5, 12.5, 0]),
        (["1.234", "2.500", "1e3"], [1.234, 2.5, 1000]),
        (["1", "", "NA", "?", "#N/A", "null", "-", "2"], [1, *[np.nan] * 6, 2]),
    ],
)
def test_numbers_are_read_as_they_are_written(table, cells, numbers):
    np.testing.assert_allclose(one_column(table, cells).values[:, 0], numbers)


def test_another_column_or_the_key_settles_the_decimal_mark_and_else_one_message_asks(table):
    rows = ["2;1.234;a", "4;950;b", "6;12.000;a"]
    assert column_of(table("x;w;label", "1,5;2.500;b", *rows)).values[:, 1].tolist() == [2500, 1234, 950, 12000]
    message = refusal(manifest_of, table("x;w;label", *rows))
    assert "the column `w`" in message and "data.decimal" in message and message.count("fix:") == 1
    assert column_of(table("x;w;label", *rows), decimal=",").values[:, 1].tolist() == [1234, 950, 12000]
    found = manifest_of(table("x;target", "1,5;1.234", "3,5;950", "2;12.000"), task="regress")
    assert found.labelling.targets["train"].values.ravel().tolist() == [1234, 950, 12000]


def test_units_that_differ_are_never_read_as_one(table):
    assert "several units" in refusal(one_column, table, ["1.5 kg", "900 g", "2 kg", "750 g"])
    assert "`5k` is not a number" in refusal(one_column, table, ["1200", "5k", "800", "950"])


@pytest.mark.parametrize(
    "cells",
    [["yes", "No"] * 2, ["007", "7", "012"] * 2, ["0", "1", "2", "3+"] * 4, ["1st", "2nd", "3rd"] * 2],
    ids=["answers", "codes", "a word among few numbers", "ranks"],
)
def test_these_are_categories(table, cells):
    column = one_column(table, cells)
    assert column.features[0].type == "category" and set(column.words[0]) == set(cells)


def test_a_type_comes_from_the_whole_column_and_can_be_given(table):
    cells = [str(10 + row % 7) for row in range(300)]
    assert one_column(table, [*cells, "01"]).features[0].type == "category"
    assert one_column(table, cells, columns={"types": {"Value": "Category"}}).features[0].type == "category"
    assert one_column(table, ["01", "02"], columns={"types": {"value": "number"}}).values.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01T18:00:00"],
        ["31/01/2024", "1/2/2024 18:00"],
        ["1/31/24", "2/1/24 6:00 PM"],
        ["31.01.2024", "01.02.2024 19:00+01:00"],
        ["Jan 31, 2024", "1-Feb-24 18:00"],
        ["2024年1月31日", "2024/2/1 18:00"],
    ],
)
def test_dates_are_read_as_they_are_written(table, cells):
    assert one_column(table, cells).values[:, 0].tolist() == [days(2024, 1, 31), days(2024, 2, 1, 18)]


def test_dates_that_could_have_either_order_need_the_key(table):
    assert "data.date_order" in refusal(one_column, table, ["01/02/2024", "03/02/2024"])
    assert one_column(table, ["01/02/2024", "03/02/2024"], date_order="mdy").values[1, 0] == days(2024, 3, 2)


def test_large_whole_numbers_stay_distinct(table, tmp_path):
    path = table("time,label", *(f"{1_700_000_000 + row},{row // 20}" for row in range(40)))
    result = converted(tmp_path, path)
    assert np.diff(result.all()[:, 0]).tolist() == [1] * 39
    assert not {"duplicate", "conflict", "unused_column"} & findings(result.scan).keys()


def test_every_format_gives_the_same_samples(tmp_path):
    frame = pd.DataFrame(
        {
            "size": [1.234, None, 3e-7, 40],
            "code": ["01", "02", None, "01"],
            "new": [True, False, True, True],
            "day": pd.to_datetime(["2024-01-31", "2024-02-01", None, "2023-12-24"]),
            "label": ["a", "b", "a", "b"],
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_csv(tmp_path / "t.txt", index=False, sep="|")
    frame.to_csv(tmp_path / "german.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_json(tmp_path / "t.json", orient="records", date_format="iso")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["Measured in May"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Rows", index=False, startrow=2, startcol=1)
    found = {path.name: scanned(path, decimal="," if "german" in path.name else None) for path in tmp_path.iterdir()}
    assert len({each.fingerprints["train"] for each in found.values()}) == 1
    assert "and not About" in found["t.xlsx"].manifest.sources["train"].notes[0]
    assert "did you mean `Rows`" in refusal(manifest_of, tmp_path / "t.xlsx", sheet="Row")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.json", "t.jsonl"])
def test_a_damaged_file_is_named(table, name):
    assert name in refusal(manifest_of, table("[PK" if name == "t.json" else "PAR1", name=name))


def test_a_line_of_json_may_have_other_types_or_be_broken(table):
    lines = ['{"x": 1, "label": "a"}', "", '{"x": "NA", "label": "b"}', '{"x": 3', '{"label": "a", "x": 4}']
    assert "t.jsonl:4: the line is not" in refusal(manifest_of, table(*lines, name="t.jsonl"))
    np.testing.assert_equal(column_of(table(*lines, name="t.jsonl"), on_error="skip").values[:, 0], [1, np.nan, 4])


def test_a_very_wide_table_is_read(table):
    rows = (",".join(str((column + row) % 7) for column in range(20_000)) + f",{row % 2}" for row in range(4))
    assert column_of(table(",".join(f"f{column}" for column in range(20_000)) + ",label", *rows)).field.shape == (
        20_000,
    )


CLEAN = [
    "site,depth,weight,label",
    *(f"{'ns'[row % 2]},{row + 0.5},{100 + 7 * row},{'ab'[row // 4]}" for row in range(8)),
]


@pytest.mark.parametrize(
    "lines",
    [
        ["Survey of 2024", "Exported:,2024-05-01", "", *CLEAN],
        [CLEAN[0], ",cm,g,", *CLEAN[1:]],
        [*CLEAN, "", "Source: the survey"],
        [*CLEAN, "Total,32,996,"],
        [*CLEAN, ",32,996,"],
        [*CLEAN[:5], "Subtotal,8,442,a", *CLEAN[5:], "Subtotal,24,554,b"],
        [*CLEAN[:4], *CLEAN[:1], *CLEAN[4:]],
        [f"{line}," for line in CLEAN],
        [line.replace(",", "  ") for line in CLEAN],
        [CLEAN[0], *(f"r{row},{line}" for row, line in enumerate(CLEAN[1:]))],
    ],
    ids=[
        "headings",
        "units",
        "footnote",
        "total",
        "untitled total",
        "subtotals",
        "joined",
        "last comma",
        "spaces",
        "R",
    ],
)
def test_what_is_no_sample_changes_nothing(table, lines):
    assert scanned(table(*lines)).fingerprints == scanned(table(*CLEAN)).fingerprints


def test_a_total_is_named_and_a_category_of_that_name_is_kept(table):
    assert findings(scanned(table(*CLEAN, "TOTAL,32,996,a")))["total_row"].files == ("t.csv[8]",)
    rows = [f"{('Total', 'Partial')[row % 2]} loss,{row % 5}.5,{'ab'[row % 3 % 2]}" for row in range(40)]
    assert len(column_of(table("claim,age,label", *rows))) == 40


def test_bad_rows_get_one_message_for_each_column_or_are_skipped(table):
    rows = [f"{'oops' if row in (3, 9) else row + 0.5},{row % 3},{'ab'[row % 2]}" for row in range(60)]
    path = table("price,rooms,label", *rows, "7,1")
    message = refusal(manifest_of, path)
    assert "t.csv:5: in the column `price`, `oops` is not a number; so too in line 11" in message
    assert "t.csv:62: the row has 2 cells" in message and message.count("fix:") == 2
    result = scanned(path, on_error="skip")
    assert (result.counts["train"], [each.line for each in result.skipped]) == (58, [5, 11, 62])


def test_a_row_without_a_label_is_left_out_and_counted(table):
    path = table("x,label", "1,a", "2,", "3,NA", "4,b", "5,?")
    assert (scanned(path).counts["train"], findings(scanned(path))["unlabelled"].count) == (2, 3)
    assert scanned(path, classes=["a", "b", "NA"]).counts["train"] == 3
    assert scanned(table("x,label", "1,2.5", "2,#N/A", "3,4"), task="regress").counts["train"] == 2


def test_ids_constants_and_free_text_are_left_out_and_named(table):
    random = np.random.default_rng(0)
    columns = {
        "ref": [f"A-{row:04}" for row in range(60)],
        "customer": random.permutation(60) + 1000,
        "country": ["NZ"] * 60,
        "remark": [f"seen on the {row // 2}th visit" for row in range(60)],
        "price": random.choice(10**5, 60, replace=False),
        "ward": random.choice(["north", "south"], 60),
        "label": random.integers(0, 2, 60),
    }
    path = table(pd.DataFrame(columns).to_csv(index=False))
    assert findings(scanned(path))["unused_column"].files == ("ref", "customer", "country", "remark")
    assert [each.title for each in column_of(path).features] == ["price", "ward"]
    asked = {"ignore": ["ref", "remark", "price"], "types": {"customer": "number"}}
    assert [each.title for each in column_of(path, columns=asked).features] == ["customer", "ward"]


def test_a_constant_pixel_keeps_its_place(table):
    assert column_of(table("p0,p1,p2,label", "0,1,2,a", "0,3,4,b")).field.shape == (3,)


@pytest.mark.parametrize(
    ("label", "task", "leaking"), [("paid", "classify", ("status", "fee")), ("gross", "regress", ("net",))]
)
def test_a_column_that_gives_the_label_away_is_kept_and_named(table, label, task, leaking):
    random = np.random.default_rng(0)
    paid, gross = random.integers(0, 2, 200), random.lognormal(3, 1, 200)
    columns = {
        "paid": paid,
        "status": np.array(["open", "late", "done", "closed"])[2 * paid + random.integers(0, 2, 200)],
        "fee": np.where(paid, random.random(200), np.nan),
        "age": paid + random.normal(0, 0.5, 200),
        "gross": gross,
        "net": gross * random.uniform(0.8, 0.9, 200),
        "size": np.log(gross) + random.normal(0, 0.5, 200),
    }
    result = scanned(table(pd.DataFrame(columns).to_csv(index=False)), task=task, columns={"label": label})
    assert findings(result)["label_leak"].files == leaking
    assert f"data.columns.ignore: [{', '.join(leaking)}]" in findings(result)["label_leak"].message
    assert len(result.manifest.kinds["data"].features) == 6


def test_fills_and_categories_come_from_training_rows_only(table, tmp_path):
    rows = ["1,red,a,train", "3,Red,b,train", ",blue,a,train", "5,red,b,train", "900,green,a,val", ",blue,b,val"]
    result = converted(tmp_path, table("x,colour,label,set", *rows), val=0.2)
    assert result.all().tolist() == [[1, 0, 1, 0], [3, 0, 1, 0], [3, 1, 0, 1], [5, 0, 1, 0]]
    assert result.all(split="val").tolist() == [[900, 0, 0, 0], [3, 1, 0, 1]]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("part", ["Training", "dev", "TEST"]),
        ("split", ["0", "1", "2"]),
        ("Usage", ["Training", "PublicTest", "PrivateTest"]),
    ],
)
def test_a_split_column_is_used_unasked(table, title, cells):
    path = table(f"x,{title},label", *(f"{row}.5,{cells[max(0, row % 5 - 2)]},{row % 2}" for row in range(20)))
    result = scanned(path, val=0.2)
    assert result.counts == {"train": 12, "val": 4, "test": 4}
    assert list(result.splits["test"].names) == ["t.csv[4]", "t.csv[9]", "t.csv[14]", "t.csv[19]"]
    assert scanned(path, columns={"ignore": title}).counts == {"train": 20}
    assert findings(scanned(path, val=0))["ignored"].count == 4


def test_a_split_column_without_val_leaves_it_to_the_fraction_and_a_stray_cell_is_an_error(table):
    rows = [f"{row}.5,{'test' if row < 10 else 'train'},{row % 2}" for row in range(60)]
    counts = scanned(table("x,split,label", *rows), val=0.2).counts
    assert (counts["train"] + counts["val"], counts["test"]) == (50, 10)
    assert "t.csv:62: in the column `split`, `tarin`" in refusal(
        manifest_of, table("x,split,label", *rows, "1,tarin,0")
    )


def test_a_means_of_travel_or_a_fold_is_no_split(table):
    rows = [f"{('train', 'bus', 'car')[row % 3]},{row % 5},{row % 2}" for row in range(30)]
    result = scanned(table("travel,fold,label", *rows))
    assert (result.counts, findings(result)["unused_column"].files) == ({"train": 30}, ("fold",))


@pytest.mark.parametrize(
    "cells",
    [
        ["['red fox', 'owl']", "['owl']", "[]"],
        ['[""red fox"", ""owl""]', '[""owl""]', ""],
        ['{""choices"": [""red fox"", ""owl""]}', "owl", ""],
        ["['red fox' 'owl']", "['owl']", "[]"],
    ],
)
def test_a_label_cell_may_hold_a_list(table, cells):
    path = table("x,label", *(f'{row},"{cell}"' for row, cell in enumerate(cells)))
    found = manifest_of(path, task="multilabel")
    assert found.labels.names == ("owl", "red fox")
    assert found.labelling.targets["train"].values.tolist() == [[1, 1], [1, 0], [0, 0]]
    assert "data.task: multilabel" in refusal(manifest_of, path)


@pytest.mark.parametrize(
    ("rows", "keys", "flags"),
    [
        (["1,-1", "-1,1", "1,1"], {}, [[1, 0], [0, 1], [1, 1]]),
        (["x,", ",", "x,x"], {}, [[1, 0], [0, 0], [1, 1]]),
        (["1.0,", "0.0,-1.0", "1,1"], {}, [[1, 255], [0, 255], [1, 1]]),
        (["1.0,", "0.0,-1.0", "1,1"], {"blank_label": "absent", "unsure_label": 1}, [[1, 0], [0, 1], [1, 1]]),
    ],
)
def test_columns_of_classes_may_have_minus_ones_and_blanks(table, rows, keys, flags):
    path = table("x,p,q", *(f"{number}.5,{row}" for number, row in enumerate(rows)))
    found = manifest_of(path, task="multilabel", columns={"label": ["p", "q"]}, **keys)
    assert found.labelling.targets["train"].values.tolist() == flags


def test_several_ones_under_classify_suggest_multilabel(table):
    result = scanned(table("x,p,q", "1,1,0", "2,1,1", "3,0,1"), columns={"label": ["p", "q"]})
    assert "data.task: multilabel" in findings(result)["several_ones"].message


def test_pixels_in_a_cell_or_in_columns_are_an_image(table, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 16))
    in_cells = table("pixels,label", *(f"{' '.join(map(str, row))},{at % 2}" for at, row in enumerate(pixels)))
    assert converted(tmp_path, in_cells).all().tolist() == pixels.reshape(4, 1, 4, 4).tolist()
    in_columns = table(pd.DataFrame(pixels).add_prefix("pixel").assign(label=[0, 1] * 2).to_csv(index=False))
    assert converted(tmp_path, in_columns, shape=[4, 4]).all().tolist() == pixels.reshape(4, 1, 4, 4).tolist()
    assert "`data.shape: [4, 4]`" in refusal(manifest_of, in_columns, {"resize": 28})


@pytest.mark.parametrize(
    ("lines", "titles"),
    [
        (["store,sales,region", "Aldi,12,S", "Target,14,N", "Lidl,9,N"], ["store", "sales"]),
        (["# a,b,region", "1,2,S", "3,5,N"], ["a", "b"]),
        (["# of rooms,b,region", "1,2,S", "3,5,N"], ["# of rooms", "b"]),
        (["land,2019,2020,2021,region", "A,1,5,3,S", "B,2,7,4,N"], ["land", "2019", "2020", "2021"]),
        (
            ["image,file,rooms,region", "http://a/1.jpg,A.java,2,S", "http://a/2.jpg,B.java,3,N"],
            ["image", "file", "rooms"],
        ),
    ],
)
def test_the_header_is_told_from_the_samples_and_other_files_are_no_images(table, lines, titles):
    assert [each.title for each in column_of(table(*lines), columns={"label": "region"}).features] == titles


def test_a_class_or_a_firm_is_no_total(table):
    assert (
        len(column_of(table("x,label", *(f"{row * 7 % 11}.5,{'good' if row < 8 else 'average'}" for row in range(11)))))
        == 11
    )
    assert len(column_of(table(*CLEAN, "Total Energies,3,120,a"))) == 9
    assert len(column_of(table(*CLEAN, "Average,4,124.5,a"))) == 8


def test_further_words_and_numbers_can_mean_a_blank(table):
    column = one_column(table, ["1.5", "-999.0", "TBD", "2"], missing=[-999, "tbd"])
    np.testing.assert_equal(column.values[:, 0], [1.5, np.nan, np.nan, 2])


def test_thousands_between_tabs_are_not_taken_for_decimals(table):
    assert "data.decimal" in refusal(one_column, table, ["1.200", "850", "12.500"], "\t")


def test_json_that_is_nested_without_end_is_refused(table):
    assert "100 deep" in refusal(manifest_of, table('{"x": ' + "[" * 100_000, name="t.jsonl"))
