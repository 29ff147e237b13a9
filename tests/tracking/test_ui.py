"""`ui`, in real Chromium."""

import re
import shutil

import psutil
from harness import CHROMIUM_FLAGS, TINY, finish, listens, result, start, unused_port, wait_for
from playwright.sync_api import expect, sync_playwright

PLOTTED = "[...document.querySelectorAll('.js-plotly-plot')].map(p => p.data.map(d => d.name))"
ROWS = """[...document.querySelectorAll('.ag-row')]
    .filter(row => row.querySelector('a[href*=runs]'))
    .sort((a, b) => a.getAttribute('row-index') - b.getAttribute('row-index'))
    .map(row => row.querySelector('a[href*=runs]').innerText)"""


def test_both_backends_overlay_and_the_table_sorts_by_score(cli, tmp_path):
    # A step costs 1 and the goal is at least four away, so the time limit orders the scores.
    for name, backend, limit in (("a", "sb3", 3), ("b", "rllib", 20), ("c", "rllib", 2)):
        cli(
            *TINY,
            f"name={name}",
            f"backend={backend}",
            f"env.kwargs.limit={limit}",
            "note=<img src=x> *mine*",
        )
    results = {name: result(tmp_path / "outputs/runs" / name) for name in "abc"}
    best = {name: run["best"]["score"] for name, run in results.items()}
    test = {name: run["test"]["default"]["return"] for name, run in results.items()}
    assert best["c"] > best["a"] > best["b"] and test["c"] > test["a"] > test["b"]

    port, outside = unused_port(), []
    server = start("ui", f"port={port}", cwd=tmp_path)
    try:
        address = re.search(r"http://\S+", server.stdout.readline())[0]
        family = psutil.Process(server.pid).children(recursive=True)
        bound = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
        assert bound == {"127.0.0.1"}
        assert "in use" in cli("ui", f"port={port}", code=2).stderr
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
            )
            page = browser.new_page(viewport={"width": 1600, "height": 900})
            page.set_default_timeout(90_000)
            expect.set_options(timeout=90_000)
            page.route(
                re.compile(r"^(?!http://127\.0\.0\.1)"), lambda r: outside.append(r) or r.abort()
            )

            def shows(script, wanted):
                page.wait_for_function(f"JSON.stringify({script}) == JSON.stringify({wanted})")

            page.goto(address)
            for metric in ("best/score", "Created", "test/default/return"):
                page.get_by_test_id("sort-select-dropdown").click()
                page.get_by_role("menu").locator("input").fill(metric)
                page.get_by_role("menuitemcheckbox", name=metric, exact=True).click()
                shows(ROWS, ["c", "b", "a"] if metric == "Created" else ["c", "a", "b"])
            page.goto(f"{address}&compareRunsMode=CHART")
            page.get_by_placeholder("Search metric charts").fill("train/return")
            shows(f"{PLOTTED}.map(names => [...new Set(names)].sort())", [["a", "b", "c"]])

            page.goto(address)
            page.get_by_role("link", name="a", exact=True).first.click()
            expect(page.get_by_text(f"Test return: {test['a']:.4g}").first).to_be_visible()
            expect(page.get_by_text("<img src=x> *mine*").first).to_be_visible()
            expect(page.get_by_text("Model registry").first).to_be_visible()  # not GenAI's pages
            expect(page.get_by_text("test_default").first).to_be_attached()

            run_page = address.replace("/runs?", f"/runs/{results['a']['run_id']}/artifacts?")
            page.goto(run_page)
            page.get_by_text("config.yaml").first.click()
            expect(page.get_by_text("sample_envs:Walk").first).to_be_visible()
    finally:
        server.terminate()
    finish(server)
    wait_for(lambda: not listens(port))
    assert not outside
