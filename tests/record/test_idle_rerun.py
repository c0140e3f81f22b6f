"""The report after a run that found every step complete."""

import json
from xml.etree import ElementTree

SOURCE = """
@step(workers=1)
def pooled(self, pool):
    pool.options(name="nap").submit(time.sleep, 0.05).result()

@step(needs=["pooled"])
def fickle(self):
    assert (Path(__file__).parent / "mended").exists()
"""


def drawn(watchbill, suite):
    trace = suite.directory / "trace.json"
    watchbill("report", "-w", suite.work, "-o", trace)
    return [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]


def test_the_timeline_is_that_of_the_last_run_that_did_work(make_suite, watchbill):
    suite = make_suite(SOURCE)
    (suite.directory / "mended").touch()
    suite.run()
    worked = drawn(watchbill, suite)
    assert "nap" in json.dumps(worked)
    for _ in range(2):
        assert "nothing was left to run" in suite.run()
    assert drawn(watchbill, suite) == worked
    watchbill("report", "-w", suite.work)
    assert "found every step complete" in (suite.work / "custom_report.html").read_text()


def test_the_verdicts_are_the_latest(make_suite, watchbill):
    suite = make_suite(SOURCE)
    suite.run(status=1)
    (suite.directory / "mended").touch()
    watchbill("serial", cwd=suite.path("fickle"))
    assert "nothing was left to run" in suite.run()
    assert "nap" in json.dumps(drawn(watchbill, suite))
    watchbill("report", "-w", suite.work, "--format", "junit")
    report = ElementTree.parse(suite.work / "custom_junit.xml")
    assert len(report.findall(".//testcase")) == 2
    assert not report.findall(".//failure") + report.findall(".//error")
