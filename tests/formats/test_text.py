import itertools

import pytest

from orchestrator.errors import InputError
from orchestrator.formats.text import read_text

WORDS = [
    "café",
    "niño",
    "Müller",
    "größe",
    "João",
    "Öl",
    "maçã",
    "ação",
    "猫",
    "飞机",
    "кот",
    "µm",
    "🐱",
    "encoding: cp1252",
]


def test_a_few_words_of_utf8_are_never_taken_for_another_encoding(tmp_path):
    for words in itertools.combinations(WORDS, 2):
        (tmp_path / "classes.txt").write_text("\n".join(words), encoding="utf-8")
        assert read_text(tmp_path / "classes.txt") == "\n".join(words)


@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((encoding, "maçã 飞机") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("gb18030", "飞机 汽车 青蛙 卡车"),
        ("cp1252", "café Müller"),
    ],
)
def test_the_usual_encodings_are_detected(tmp_path, encoding, words, rows):
    text = "".join(f"{word}/{row}.png 0\n" for row in range(rows) for word in words.split())
    (tmp_path / "list.txt").write_text(text, encoding=encoding)
    assert read_text(tmp_path / "list.txt") == text


@pytest.mark.parametrize(
    "text", ["", "ARROW1.png 0\n", "a.png 0\n\x1a", "a.png 0\n" * 100_000 + "maçã.png 1\n"], ids=len
)
def test_utf8_is_read_however_it_starts(tmp_path, text):
    (tmp_path / "list.txt").write_text(text, encoding="utf-8")
    assert read_text(tmp_path / "list.txt") == text.rstrip("\x1a")


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "list.txt").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="not text in a known encoding"):
        read_text(tmp_path / "list.txt")
