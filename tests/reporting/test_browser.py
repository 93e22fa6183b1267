"""The report in a real browser: offline, without errors, and no wider than the screen."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import tempgen_jax as tg

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_the_report_at_phone_and_desktop_widths(tmp_path):
    nasty = '<script>alert(1)</script><img src="missing.png">' + "w" * 80
    table = pd.DataFrame({"arm": [nasty, "b"] * 2, "seed": [0, 0, 1, 1], "gap": [1.0, 2, 3, 4]})
    finding = tg.studies.Finding(nasty, tg.stats.mean([1, 1.1]), published=2, note=nasty)
    path = tg.report(table, tmp_path, title=nasty, findings=[finding], warnings=[nasty])
    requests, problems = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "requestfailed"):
            page.on(event, lambda what: problems.append(what))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == nasty
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths and min(widths) > 0
        for width in (360, 1400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not problems
