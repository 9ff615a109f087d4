"""The description of a sweep's parent run."""

import html
import re

import pytest

from orchestrator.tracking.notes import as_text, sweep_note
from orchestrator.workspace.records import SweepRecord


def note_of(settings, seeds=1, **fields):
    """And the numbers of the trials that it links to."""
    table = [
        {"rank": str(place + 1), "solver.base_lr": f"{place}e-05", "val/accuracy": 0.5, "status": "finished"}
        for place in range(settings)
    ]
    runs = [
        {str(place * seeds + seed): f"seed={seed}" * (seeds > 1) for seed in range(seeds)} for place in range(settings)
    ]
    names = dict.fromkeys(["key", "name", "pipeline", "experiment"], "job")
    record = SweepRecord(**names, monitor="val/accuracy", maximise=True, table=table, runs=runs, **fields)
    note = sweep_note(record, lambda key: key.zfill(32))
    return note, [int(run_id) for run_id in re.findall(r"\]\(#/runs/(\d{32})\)", note)]


@pytest.mark.parametrize(("settings", "seeds"), [(2, 1), (1, 5), (16, 5), (120, 1)])
def test_every_trial_has_a_link(settings, seeds):
    note, linked = note_of(settings, seeds)
    assert linked == list(range(settings * seeds)) and "no room" not in note


@pytest.mark.parametrize(("settings", "seeds"), [(200, 1), (1000, 1), (2, 500)])
def test_beyond_mlflows_limit_the_best_are_linked_and_the_rest_counted(settings, seeds):
    from mlflow.utils.validation import MAX_TAG_VAL_LENGTH

    note, linked = note_of(settings, seeds, remarks=["It may be luck.", "long " * 2000])
    assert len(note) <= MAX_TAG_VAL_LENGTH and note.startswith("It may be luck.")
    assert len(linked) > 120 and linked == list(range(len(linked)))
    assert f" {settings * seeds - len(linked)} more trials" in note


def test_a_users_text_is_not_markup():
    text = r"<img src=x> [a](http://b.org) www.c.org *d* _e_ \`<f>` ~~g~~ a|b :smile: @h &amp;"
    assert html.unescape(as_text(text)) == text
    assert not re.search(r"[<>\[\]*_\\`~|@&]|:\S|www\.", re.sub(r"&#\d+;", "", as_text(text)))
    assert as_text("`mytask` has base_lr: 1") == "`mytask` has base_lr: 1"


def test_a_command_stays_code_and_shows_no_password():
    note, _ = note_of(1, commands={"Next": "run 'a=``<b>\n\n' b=http://ann:s3cret@host"})
    assert note.startswith("Next: ``` run 'a=``<b>  ' b=http://ann:***@host ```\n")
