import numpy as np
import pytest

from tests.data.making import converted, findings, manifest_of, refusal, scanned, write_list


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_list(tmp_path_factory.mktemp("tables"), [0] * 40).parent


def table(folder, text, name="table.csv"):
    (folder / name).write_text(text)
    return folder / name


def targets(path, split="train", **data):
    return manifest_of(path, **data).labelling.targets[split].values


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n0.png,b\n1.png,a\n",
        "0.png,b\n1.png,a\n",
        "Label;File name\nb;0.png\na;1.png\n",
        "sep=;\npath;label\n0.png;b\n1.png;a\n",
        "My photos,\n,\npath,label\n0.png,b\n,\n1.png,a",
        ",picture,species\n0,0.png,b\n1,1.png,a\n",
        'id\twidth\timage\tclass\n7\t8\t"0.png"\tb\n9\t8\t1.png\t a \n',
        "path,label\n0.png,b\npath,label\n1.png,a\n",
        "0.png b\n1.png a\n",
    ],
)
def test_path_and_label_are_found_however_the_table_is_saved(folder, text):
    assert targets(table(folder, text)).tolist() == [1, 0]


def test_columns_pick_the_label_where_it_is_not_clear(folder):
    path = table(folder, "photo,species,owner\n0.png,cat,zoe\n1.png,dog,al\n")
    assert "data.columns.label" in refusal(manifest_of, path)
    assert manifest_of(path, columns={"label": "owner"}).labels.names == ("al", "zoe")
    assert "did you mean `species`" in refusal(manifest_of, path, columns={"label": "specie"})


def test_an_unquoted_delimiter_is_an_error_with_its_line(folder):
    assert "table.csv:3:" in refusal(manifest_of, table(folder, "path,label\n0.png,a\n1.png,b,c\n2.png,b\n"))


def test_an_open_quote_does_not_swallow_rows(folder):
    assert "table.csv:3:" in refusal(manifest_of, table(folder, 'path,label\n0.png,a\n1.png,"b\n2.png,b\n3.png,a\n'))
    assert targets(table(folder, 'path,label,note\n0.png,a,"one,\ntwo, three"\n1.png,b,\n')).tolist() == [0, 1]


def test_lines_are_counted_through_blank_rows_comments_and_cells_of_several_lines(folder):
    text = 'path,label,note\n\n0.png,a,"one\ntwo"\n# checked, twice\n1.png,b,5" disk\n2.png,a,,,x\n3.png,b,3" disk\n'
    assert "table.csv:7: the row has 5 cells, and the table 3" in refusal(manifest_of, table(folder, text))


def test_cells_are_kept_as_they_are_typed(folder):
    path = table(folder, """path,label\n0.png,None\n'1.png', "a, b"\n2.png,="true"\n""")
    assert sorted(manifest_of(path).labels.names) == ["None", "a, b", "true"]


def test_one_hot_columns_name_the_classes(folder):
    found = manifest_of(table(folder, "path,dog,cat\n0.png,1,0\n1.png,0,1\n"))
    assert (found.labels.names, found.labelling.targets["train"].values.tolist()) == (("cat", "dog"), [1, 0])


def test_label_columns_are_matched_by_title_across_splits(folder):
    train = table(folder, "path,x,y\n0.png,1.5,2\n1.png,3,4\n")
    val = table(folder, "y,path,x\n20,2.png,10\n", "val.csv")
    assert targets(train, "val", val=val, task="regress").tolist() == [[10, 20]]


def test_decimal_commas_are_read_and_an_ambiguous_one_is_refused(folder):
    assert targets(table(folder, "path;y\n0.png;0,5\n1.png;1,250\n"), task="regress").tolist() == [[0.5], [1.25]]
    message = refusal(manifest_of, table(folder, "path;y\n0.png;7\n1.png;1,250\n"), task="regress")
    assert "table.csv:3: in the column `y`, the comma in `1,250` could mark thousands or decimals" in message


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1\u202f234.5", "+1.2345E3"])
def test_thousands_marks_are_read_where_they_are_clear(folder, cell):
    assert targets(table(folder, f"path;y;note\n0.png;{cell};checked\n"), task="regress").tolist() == [[1234.5]]


def test_a_point_among_decimal_commas_marks_thousands(folder):
    assert targets(table(folder, "path;y\n0.png;0,5\n1.png;1.250\n"), task="regress").tolist() == [[0.5], [1250]]


def test_a_row_that_starts_with_a_hash_is_not_lost(folder):
    assert targets(table(folder, "# by hand, in May\nid,path,label\n#1,0.png,b\n#2,1.png,a\n")).tolist() == [1, 0]
    assert "`#DIV/0!` is not a number" in refusal(manifest_of, table(folder, "# a,label\n1,x\n#DIV/0!,y\n2,y\n"))


def test_a_table_without_images_holds_vectors(folder, tmp_path):
    train = table(folder, "id,a,label,b\n1,0.5,x,2\n2,1e3,y,-4\n")
    test = table(folder, "b,a\n6,5\n", "test.csv")
    result = converted(tmp_path, train, test=test)
    assert result.all().dtype == np.float32
    assert result.all().tolist() == [[0.5, 2], [1000, -4]]
    assert result.all(split="test").tolist() == [[5, 6]]


def test_a_group_stays_on_one_side_of_the_fraction(folder):
    rows = "".join(f"{number}.png,{number % 2},p{number // 4}\n" for number in range(40))
    for seed in range(5):
        path = table(folder, "path,label,patient\n" + rows)
        result = scanned(path, val=0.3, columns={"group": "patient"}, split_seed=seed)
        train, val = ({row // 4 for row in result.splits[split].rows} for split in ("train", "val"))
        assert train and val and not train & val
        assert "leak" not in findings(result)


def test_a_quote_that_is_open_for_megabytes_is_shown_at_its_line(folder):
    text = 'path,label\n0.png,a\n1.png,"b\n' + "2.png,a\n" * 1_200_000
    assert "table.csv:3: " in refusal(manifest_of, table(folder, text))


def test_a_space_is_dropped_before_a_quote_and_kept_inside_one(folder):
    path = table(folder, 'path,label\n0.png,"a, "",b"\n1.png, """c"""\n')
    assert sorted(manifest_of(path).labels.names) == ['"c"', 'a, ",b']
