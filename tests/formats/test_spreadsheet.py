import csv
import io

from orchestrator.formats.text import CsvWriter


def test_text_stays_text_and_numbers_stay_numbers():
    stream = io.StringIO()
    CsvWriter(stream).writerows([["=1+1.png", "@x", " +y", "-1", -2.5, "a,b"], ["a\r=1"]])
    rows = list(csv.reader(io.StringIO(stream.getvalue(), newline="")))
    assert rows == [["'=1+1.png", "'@x", "' +y", "-1", "-2.5", "a,b"], ["a\r=1"]]
