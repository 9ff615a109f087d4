import contextlib
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import InputError
from tests.data.making import manifest_of, pixels, refusal, save_image, scanned

NAMES = ["a.png", "sub/b c.png", "训练图片/小猫的照片.png", "d, e.PNG"]
LABELS = [0, 1, 1, 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    for number, name in enumerate([*NAMES, "#1.png", "no extension", "caf\u0065\u0301.png"]):
        save_image(folder / name, pixels(number))
    return folder


def listed(folder, text, encoding="utf-8"):
    (folder / "list.txt").write_bytes(text.encode(encoding))
    return folder / "list.txt"


def lines(form="{name} {label}\n"):
    return "".join(form.format(name=name, label=label) for name, label in zip(NAMES, LABELS, strict=True))


def read(path, **data):
    result = scanned(path, **data)
    part = result.splits["train"]
    return list(zip(part.names, part.label_texts(result.manifest.task), strict=True))


CLEAN = list(zip(NAMES, map(str, LABELS), strict=True))
FORMS = {
    "crlf": lines().replace("\n", "\r\n"),
    "old mac": lines().replace("\n", "\r"),
    "tabs": lines("{name}\t{label}\n"),
    "commas": lines("{name},{label}\n"),
    "semicolons": lines("{name}; {label};\n"),
    "runs of spaces": lines("  {name}    {label}  \n"),
    "wide spaces": lines("{name}\u3000{label}\u00a0\n"),
    "blank and comment lines": "# made by hand\n\n" + lines("{name} {label}\n\n") + "# a.png 7\n,,\n",
    "remarks": lines("{name} {label} # like a.png\n"),
    "header": "path label\n" + lines(),
    "title with a number": "Training set 2024\nfile class\n" + lines(),
    "quotes": lines('"{name}" "{label}"\n'),
    "backslashes": lines(".\\{name} {label}\n").replace("/", "\\"),
    "leading dots": lines("./{name} {label}\n"),
    "leading slashes": lines("/{name} {label}\n"),
    "float labels": lines("{name} {label}.0\n"),
    "padded labels": lines("{name} 0{label}\n"),
    "label first": lines("{label} {name}\n"),
    "no last newline": lines().rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_list_reads_the_same_however_it_is_typed(folder, form):
    assert read(listed(folder, FORMS[form])) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_list_reads_the_same_in_any_usual_encoding(folder, encoding):
    assert read(listed(folder, lines(), encoding)) == CLEAN


def test_a_named_encoding_is_used_and_a_wrong_one_refused(folder):
    path = listed(folder, lines(), "gbk")
    assert read(path, encoding="gbk") == CLEAN
    assert "not utf-8 text" in refusal(manifest_of, path, encoding="utf8")


def test_a_list_finds_files_whose_names_are_in_its_own_encoding(tmp_path):
    for number, name in enumerate(["小狗.png", "小鸟的照片.png"]):
        save_image(tmp_path / os.fsdecode(name.encode("gbk")), pixels(number))
    assert scanned(listed(tmp_path, "小狗.png 0\n小鸟的照片.png 1\n", "gbk")).counts["train"] == 2


def test_missing_and_damaged_files_are_named_together_however_many_there_are(tmp_path):
    whole = save_image(tmp_path / "a.jpg", pixels(0, (3, 16, 16))).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[:-100])
    message = refusal(manifest_of, listed(tmp_path, "gone.jpg 0\n" + "a.jpg 1\n" * 3100 + "cut.jpg 0\n"))
    assert "list.txt:1: gone.jpg: the file is missing" in message
    assert "list.txt:3102: cut.jpg: the file is truncated" in message


def test_odd_names_are_found(folder):
    path = listed(folder, "#1.png 0\nno extension 1\ncaf\u00e9.png 1\n")
    assert [label for _, label in read(path)] == ["0", "1", "1"]


def test_names_with_spaces_are_labels(folder):
    assert manifest_of(listed(folder, "a.png golden retriever\n#1.png cat\n")).labels.names == (
        "cat",
        "golden retriever",
    )


@pytest.mark.parametrize(
    ("line", "reason"),
    [("a.png", "missing"), ("a.png N/A", "missing"), ("a.png l", "not a number"), ("a.png 1 x2", "not a number")],
)
def test_a_missing_or_junk_label_is_an_error_with_its_line(folder, line, reason):
    message = refusal(manifest_of, listed(folder, lines() + "\n" + line), on_error="skip")
    assert "list.txt:6: a.png: " in message
    assert reason in message


def test_a_mistyped_first_line_is_not_taken_for_a_title(folder):
    assert "list.txt:1: a.pngg: the file is missing" in refusal(manifest_of, listed(folder, "a.pngg 0\n" + lines()))


def test_a_wrong_root_is_one_error_that_names_the_right_one(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "images")
    path = listed(tmp_path, lines())
    message = refusal(manifest_of, path)
    assert "none of the 4 listed files exists" in message
    assert f"seems to be {tmp_path / 'images'}" in message
    assert read(path, root=tmp_path / "images") == CLEAN


@pytest.mark.parametrize("form", ["{name}\n", "{name} 0\n", "{name} -1\n"])
def test_a_test_list_without_real_labels_is_only_predicted(folder, form):
    (folder / "test.txt").write_text(lines(form))
    result = scanned(listed(folder, lines()), test=folder / "test.txt")
    assert result.counts["test"] == 4
    assert result.labelled("train")
    assert not result.labelled("test")


PIECES = [*NAMES, "0", "1", "-1", "1.5", "1,234", "1e999", "9" * 70, "cat", "label", "path", "nan", "²", "sep=", "~/"]
PIECES += [*" \t,;|\"'#\\/\n\r\0\ufeff", "\n", "\n", " ", ","]


@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25),
    st.sampled_from(["list.txt", "list.csv"]),
    st.sampled_from(["classify", "multilabel", "regress", "custom"]),
    st.sampled_from(["", lines(), "path,label\n" + lines('"{name}",{label}\n')]),
)
def test_any_text_gives_samples_or_our_own_error(folder, pieces, name, task, start):
    (folder / name).write_text(start + "".join(pieces))
    with contextlib.suppress(InputError):
        assert scanned(folder / name, task=task).counts["train"] > 0


@pytest.mark.parametrize(("stem", "labels"), [("a{}", ("Boeing 737", "DC 8")), ("my photo {}", ("cat", "dog"))])
def test_a_path_may_lack_its_extension(tmp_path, stem, labels):
    for number in range(2):
        save_image(tmp_path / f"{stem.format(number)}.jpg", pixels(number))
    (tmp_path / "train.txt").write_text("".join(f"{stem.format(number)} {labels[number]}\n" for number in range(2)))
    found = manifest_of(tmp_path / "train.txt")
    assert (found.sources["train"].names[1], found.labels.names) == (f"{stem.format(1)}.jpg", labels)
