import io
import re

import pytest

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


def test_a_log_gets_a_plain_line_every_ten_seconds_and_each_validation(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    log, ticks = io.StringIO(), []
    train(Console(log, clock=lambda: len(ticks) / 4), lambda: ticks.append(1))
    assert log.getvalue().splitlines() == [
        "Iteration 0/100: loss 0.5000, accuracy 0.7500",
        "Iteration 40/100: loss 0.5000, accuracy 0.7500, 15 s left",
        "Iteration 80/100: loss 0.5000, accuracy 0.7500, 5 s left",
        "Iteration 100: val/loss 0.2500, val/accuracy 0.8750",
    ]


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
    with console.progress(AWKWARD, 1) as advance:
        advance(1)
    assert "\x1b[2J" not in stream.getvalue()
    assert stream.getvalue().count(r"[bold]a[/red] :smile: {x} \x1b[2J") >= 5


def test_a_logs_lines_are_never_wrapped_and_its_columns_line_up():
    log = io.StringIO()
    Console(log).note("word " * 99)
    Console(log).table("Classes", ["name", "count"], [["猫", "7"], ["horse", "1,200"]])
    assert log.getvalue().splitlines() == ["word " * 99, "Classes", "name   count", "猫         7", "horse  1,200"]
