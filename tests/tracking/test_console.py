import io
import os
import re
import sys

import pytest

from orchestrator.tf import native_logs_hidden
from orchestrator.tracking.console import Console
from orchestrator.workspace.journal import Event

AWKWARD = "[bold]a[/red] :smile: {x} \x1b[2J"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    return Terminal()


def train(console, tick=lambda: None):
    with console.training(0, 100) as reached:
        for iteration in range(100):
            console.event(Event("train", iteration, {"train/loss": 0.5, "train/accuracy": 0.75, "lr": 0.1}))
            reached(iteration + 1)
            tick()
        console.event(Event("val", 100, {"val/loss": 0.25, "val/accuracy": 0.875}))


def test_a_log_gets_a_plain_line_every_ten_seconds(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    log, ticks = io.StringIO(), []
    train(Console(log, clock=lambda: len(ticks) / 4), lambda: ticks.append(1))
    assert log.getvalue().splitlines() == [
        "Iteration 0/100: loss 0.5000, accuracy 0.7500",
        "Iteration 40/100: loss 0.5000, accuracy 0.7500, 15 s left",
        "Iteration 80/100: loss 0.5000, accuracy 0.7500, 5 s left",
        "Iteration 100: val/loss 0.2500, val/accuracy 0.8750",
    ]


@pytest.mark.parametrize(("seconds", "shown"), [(0, [2, *range(10, 101, 10)]), (10, list(range(2, 101, 2)))])
def test_quick_validations_get_a_line_in_each_tenth_of_the_run(seconds, shown):
    log, now = io.StringIO(), [0]
    with (console := Console(log, clock=lambda: now[0])).training(0, 100):
        for iteration in range(2, 101, 2):
            now[0] += seconds
            console.event(Event("val", iteration, {"val/loss": 0.25}))
    assert log.getvalue().splitlines() == [f"Iteration {each}: val/loss 0.2500" for each in shown]


def test_a_wait_is_named_on_a_terminal_until_a_bar_takes_its_place(terminal):
    def drawn_with(text):
        console.note(text)  # Each line draws the status again below it.
        return terminal.getvalue().rpartition(text)[2]

    with (console := Console(terminal)).working("Loading") as retitle:
        assert "Loading" in drawn_with("one")
        with console.progress("Counting", 5):
            assert "Counting" in (inner := drawn_with("two")) and "Loading" not in inner
        retitle("Saving")
        with console.working("Briefly"):
            pass
    assert "Saving" in terminal.getvalue() and drawn_with("three") == "\n"

    with Console(log := io.StringIO()).working("Loading"):
        assert log.getvalue() == ""


def test_our_lines_pass_while_native_logs_are_hidden(capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    console = Console()
    with native_logs_hidden():
        os.write(2, b"noise")
        console.note("news")
    assert capfd.readouterr().err == "news\n"


def test_a_log_hears_of_progress_only_when_it_is_slow():
    log, now = io.StringIO(), [0]
    with Console(log, clock=lambda: now[0]).progress("Converting", 1000) as advance:
        advance(10)
        now[0] = 60
        advance(90)
    assert log.getvalue() == "Converting: 100/1000, 9 min 0 s left\n"


def test_a_terminal_gets_a_bar_with_loss_accuracy_and_time_left(terminal):
    train(Console(terminal))
    shown = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", terminal.getvalue())
    assert re.search(r"Training ━+ +100/100 +loss 0.5000, accuracy 0.7500 +\d\d:\d\d +left", shown)
    assert "Iteration 100: val/loss 0.2500, val/accuracy 0.8750\n" in shown


@pytest.mark.parametrize("on_terminal", [False, True])
def test_users_text_is_neither_markup_nor_control_codes(terminal, on_terminal):
    stream = terminal if on_terminal else io.StringIO()
    console = Console(stream)
    console.note(AWKWARD)
    console.warn(AWKWARD)
    console.table(AWKWARD, [AWKWARD], [[AWKWARD]])
    with console.working(AWKWARD), console.progress(AWKWARD, 1) as advance:
        advance(1)
    assert "\x1b[2J" not in stream.getvalue()
    assert stream.getvalue().count(r"[bold]a[/red] :smile: {x} \x1b[2J") >= 5


def test_a_logs_lines_are_never_wrapped_and_its_columns_line_up():
    log = io.StringIO()
    Console(log).note("word " * 99)
    Console(log).table("Classes", ["name", "count"], [["猫", "7"], ["horse", "1,200"]])
    assert log.getvalue().splitlines() == ["word " * 99, "Classes", "name   count", "猫         7", "horse  1,200"]
