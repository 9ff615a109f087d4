"""`orchestrator ui`, seen through a browser."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest

from orchestrator.errors import InputError
from orchestrator.tracking import ui
from tests.support import BIN, run_command, write_project

SCRIPT = "<script>document.title = 'ran'</script>"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


@contextmanager
def silent_proxy():
    """The variables of a proxy that never answers, with no exceptions."""
    with socket.create_server((ui.HOST, 0)) as proxy:
        yield {"http_proxy": f"http://{ui.HOST}:{proxy.getsockname()[1]}", "no_proxy": "", "NO_PROXY": ""}


@contextmanager
def serving(folder):
    command = [BIN / "orchestrator", "ui", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        silent_proxy() as proxy,
        subprocess.Popen(command, cwd=folder, env=os.environ | proxy, **pipes) as process,
    ):
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def browsing(chromium, url):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        # As on a second visit: on the first, MLflow opens a chat panel over a part of the page.
        page.add_init_script("localStorage.setItem('mlflow.assistant.fab.autoOpenedOnFirstLoad_v1', 'true')")
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        page.goto(url)
        yield page
        browser.close()


@pytest.mark.slow
def test_a_sweep_is_reviewed_in_the_browser(tmp_path, chromium):
    from playwright.sync_api import expect

    write_project(tmp_path, data={"classes": [SCRIPT, "猫", "dog"]})
    trials = run_command(tmp_path, "-m", "pipeline=job.yaml", "solver.base_lr=0.01,0.001")
    # What the page shows has then been made again from the workspace, and in its new place.
    (tmp_path / "workspace" / "mlflow.db").unlink()
    (tmp_path / "moved").mkdir()
    (tmp_path / "workspace").rename(tmp_path / "moved" / "workspace")

    with serving(tmp_path / "moved") as (process, url), browsing(chromium, url) as page:
        loss = page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text="train/loss")
        expect(loss.get_by_text(re.compile(r"0\.0+1 \(base_lr\) \(train/loss\)"))).to_have_count(len(trials))
        expect(loss.locator(".scatterlayer .js-line[d*='L']").nth(len(trials) - 1)).to_be_attached()
        page.screenshot(path=tmp_path / "runs.png")

        page.get_by_role("link", name="sweep").first.click()
        expect(page.get_by_text("Child runs", exact=True)).to_be_visible()
        children = page.get_by_role("link", name=re.compile(r"^0\.0+1 \(base_lr\)"))
        expect(children).to_have_count(len(trials))

        winner = page.get_by_role("link", name=re.compile(r"^solver\.base_lr 0\.0+1$")).first.get_attribute("href")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").click()
        report = page.frame_locator("iframe")
        expect(report.locator("#settings circle.best")).to_be_visible()

        page.evaluate("link => location.assign(link)", winner)  # A click would load all of MLflow again, in a new tab.
        expect(page.get_by_text("Parent run", exact=True)).to_be_visible()
        expect(page.get_by_text(re.compile(r"^val/accuracy [\d.]+ · val/loss"))).to_be_attached()
        expect(page.get_by_text("Model registry", exact=True)).to_be_visible()  # Its GenAI pages lack it.
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").click()
        expect(report.get_by_text("Majority-class baseline")).to_be_visible()
        expect(report.get_by_role("rowheader", name=SCRIPT)).to_be_visible()
        expect(report.locator("script")).to_have_count(0)
        expect(report.locator("#curves polyline.second").first).to_be_attached()
        assert re.fullmatch(r"0\.0+1 \(base_lr\) · job · \w{6}", report.locator("head > title").text_content())
        page.screenshot(path=tmp_path / "report.png")

        family = psutil.Process(process.pid).children(recursive=True)
        listening = {
            tuple(each.laddr) for child in family for each in child.net_connections() if each.status == "LISTEN"
        }
        assert listening == {("127.0.0.1", urlsplit(url).port)}
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        said = [line for line in process.stderr if not line.startswith("Publishing")]
        assert said[1:] == ["MLflow has stopped.\n"]
        assert psutil.wait_procs(family, timeout=60)[1] == []
    assert [path.name for path in (tmp_path / "moved").iterdir()] == ["workspace"]
    assert not (tmp_path / "workspace").exists()


def test_a_busy_port_is_an_error_only_if_it_was_asked_for(monkeypatch):
    with socket.create_server((ui.HOST, 0)) as other:
        busy = other.getsockname()[1]
        monkeypatch.setattr(ui, "_USUAL_PORT", busy)
        assert ui.free_port(None) != busy
        with pytest.raises(InputError, match=f"port {busy} cannot be used: Address already in use"):
            ui.free_port(busy)
