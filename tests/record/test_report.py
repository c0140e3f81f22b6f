"""The report of one real run, in real Chromium, and the same run for Perfetto and for CI."""

import itertools
import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from browser import chromium, find_browser
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from harness import Suite

MARKUP = "</script><img src=x onerror=alert(1)><!-- & ]]>"
SOURCE = f"""
def nap(seconds):
    time.sleep(seconds)

@step(workers=2, min_workers=2, pieces_per_worker=2)
def pooled(self, pool):
    list(pool.options(name={MARKUP!r}).map(nap, [0.25] * 8))

@step(needs=["pooled"], memory="3GiB")
def drawing(self):
    self.work_path("dot.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20"><circle r="9"/></svg>')
task.steps["drawing"].add_output_file("dot.svg")

@step()
def broken(self):
    raise ValueError({MARKUP!r} + "\\x01")

@step(needs=["broken"])
def unreached(self):
    pass
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The work directory after it has been moved, as scp would."""
    suite = Suite(tmp_path_factory.mktemp("report"), SOURCE)
    suite.run("--local-nodes", 2, "--cores-per-node", 3, "--memory-per-node", "4GiB", status=1)
    return suite.work.rename(suite.directory / "moved")


@pytest.fixture(scope="module")
def browser():
    if not find_browser():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs chromium and chromedriver"
        )
    with chromium() as session:
        yield session


@pytest.fixture
def page(browser, work, watchbill, tmp_path):
    watchbill("report", "-w", work, "-o", tmp_path / "alone.html")
    browser.get((tmp_path / "alone.html").as_uri())
    yield lambda selector: browser.find_element("css selector", selector)
    assert browser.get_log("browser") == []


def test_page_tells_the_run_and_users_text_stays_text(page, browser):
    findings = page("#findings").text
    assert "1 step failed: c/broken. 1 more could not run." in findings
    assert "of the critical path" in findings
    assert "c/drawing declared 3 GiB and used only" in findings
    assert f"ValueError: {MARKUP}" in page("#failures pre").text
    assert "Traceback" in page("#failures pre").text
    assert "c/pooled" in page("#critical").text
    assert page("#memory .too_high").text.endswith("MiB")
    assert "2 of 2" in page("#pool").text
    assert page("#pool .spread").is_displayed()

    images = browser.find_elements("tag name", "img")
    assert [image.get_property("naturalWidth") for image in images] == [30]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    page(".gallery button").click()
    page("#viewer img").click()
    assert not page("#viewer").is_displayed()

    page("#filter").send_keys("blocked")
    assert page("#steps tbody").text.count("c/unreached") == 1
    assert "c/pooled" not in page("#steps tbody").text


def test_timeline_zooms_and_describes_what_is_under_the_pointer(page, browser, work):
    plot = page("#plot")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", plot)

    def view():
        browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        return [float(plot.get_attribute(f"data-{end}")) for end in ("from", "to")]

    events = [json.loads(line) for line in (work / "custom_events.jsonl").read_text().splitlines()]
    worker, start, end, *_ = next(span for event in events for span in event.get("spans", ()))
    slot = next(e for e in events if e["event"] == "worker_started" and e["worker"] == worker)
    browser.find_element("xpath", f"//option[.='{slot['node']}']").click()
    whole = view()
    labels, axis, row = 92, 22, 30
    x = labels + (plot.size["width"] - labels) * (start + end) / 2 / whole[1]
    y = axis + row * (slot["cores"][0] + 0.5)
    offset = round(x - plot.size["width"] / 2), round(y - plot.size["height"] / 2)
    ActionChains(browser).move_to_element_with_offset(plot, *offset).perform()
    assert f"worker {worker} on {slot['node']}\n{MARKUP}" in page("#tip").text

    origin = ScrollOrigin.from_element(plot, *offset)
    ActionChains(browser).scroll_from_origin(origin, 0, -600).perform()
    first, last = view()
    assert last - first < whole[1] / 2
    assert first < (start + end) / 2 < last
    ActionChains(browser).drag_and_drop_by_offset(plot, 100, 0).perform()
    assert view()[0] < first
    page("#zoom-reset").click()
    assert view() == whole


def test_page_fits_a_phone(page, browser):
    size = {"width": 400, "height": 800, "deviceScaleFactor": 2, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.refresh()
    width = page("html").get_property("scrollWidth")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 400


def test_a_run_killed_before_any_step_still_has_a_page(page, browser, work, watchbill, tmp_path):
    opening, second, *_ = (work / "custom_events.jsonl").read_text().splitlines()
    (tmp_path / "custom_events.jsonl").write_text(f"{opening}\n{second[:30]}")
    watchbill("report", cwd=tmp_path)
    browser.get((tmp_path / "custom_report.html").as_uri())
    assert "killed with 4 steps unfinished" in page("#findings").text
    assert page("body").get_attribute("data-drawn")


def test_pictures_past_the_size_limit_are_named_and_left_out(work, watchbill, tmp_path):
    copy = shutil.copytree(work, tmp_path / "copy", symlinks=True)
    os.truncate(copy / "c" / "drawing" / "dot.svg", 30_000_000)
    watchbill("report", "-w", copy)
    text = (copy / "custom_report.html").read_text()
    assert len(text) < 1_000_000
    assert '"left_out":"c/drawing/dot.svg"' in text


def test_trace_has_every_piece_and_no_overlap_on_a_track(work, watchbill, tmp_path):
    watchbill("report", "-w", work, "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    assert sum(e["args"]["pieces"] for e in slices if e["name"] == MARKUP) == 8
    assert {e["name"] for e in slices if e["cat"] == "step"} == {
        "c/pooled",
        "c/drawing",
        "c/broken",
    }
    for one, following in itertools.pairwise(slices):
        assert one["tid"] != following["tid"] or one["ts"] + one["dur"] <= following["ts"]
    assert {e["tid"] for e in slices} == {e["tid"] for e in events if e["name"] == "thread_name"}


def test_junit_has_a_case_for_each_step(work, watchbill):
    watchbill("report", "-w", work, "--format", "junit")
    suite = ElementTree.parse(work / "custom_junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "1"]
    failure = suite.find("testcase[@name='c/broken']/failure")
    assert MARKUP in failure.get("message")
    assert "Traceback" in failure.text


@pytest.mark.parametrize("name", ["custom_events.jsonl", "custom_results.json", "no/such.html"])
def test_report_never_replaces_the_record_and_names_what_it_cannot_write(work, watchbill, name):
    assert name in watchbill("report", "-w", work, "-o", work / name, status=2)
