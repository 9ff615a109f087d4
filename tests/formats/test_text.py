import itertools

from orchestrator.formats.text import read_text

WORDS = ["café", "niño", "Müller", "größe", "João", "Öl", "猫", "飞机", "кот", "µm", "🐱", "encoding: cp1252"]


def test_a_few_words_of_utf8_are_never_taken_for_another_encoding(tmp_path):
    for words in itertools.combinations(WORDS, 2):
        (tmp_path / "classes.txt").write_text("\n".join(words), encoding="utf-8")
        assert read_text(tmp_path / "classes.txt") == "\n".join(words)
