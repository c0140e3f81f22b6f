"""The adapter's graph, on plain objects."""

import graphlib
import json
import os
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchbill.adapters.polaris import edges


@pytest.fixture
def make_step(tmp_path):
    def make(path, inputs=(), outputs=(), **attributes):
        (tmp_path / path).mkdir()
        (tmp_path / path / "step.pickle").touch()
        (tmp_path / "task.cfg").touch()
        defaults = {"cached": False, "dependencies": {}, "baseline_dir": None, "validate_vars": {}}
        return SimpleNamespace(
            path=path,
            work_dir=f"{tmp_path}/{path}",
            base_work_dir=str(tmp_path),
            config=SimpleNamespace(filepath="task.cfg"),
            inputs=[f"{tmp_path}/{file}" for file in inputs],
            outputs=[f"{tmp_path}/{file}" for file in outputs],
            **defaults | attributes,
        )

    return make


def declared(*steps):
    entries = defaultdict(dict)
    edges.declare({step.path: step for step in steps}, entries)
    return entries


def test_an_input_is_matched_through_links(make_step, tmp_path):
    steps = make_step("init", outputs=["init/mesh"]), make_step("run", ["link/mesh", "run/grid"])
    (tmp_path / "link").symlink_to("init")
    (tmp_path / "run/grid").symlink_to("../link/mesh")
    assert declared(*steps)["run"]["inputs"] == [f"{tmp_path}/init/mesh"]


def test_an_input_that_nothing_declares_waits_for_its_directorys_step(make_step):
    found = declared(
        make_step("init"), make_step("run", ["init/sub/x", "late/y"]), make_step("late")
    )
    assert found["run"] == {"inputs": [], "outputs": [], "needs": ["init"]}


def test_the_second_maker_of_a_file_follows_the_first(make_step, tmp_path):
    found = declared(make_step("a", outputs=["x", "x"]), make_step("b", outputs=["x"]))
    assert found["a"]["outputs"] == found["b"]["inputs"] == [f"{tmp_path}/x"]
    assert found["b"]["outputs"] == []


def test_dependencies_that_do_not_run_are_no_edges(make_step):
    others = {"a": make_step("a"), "b": make_step("b", cached=True), "absent": make_step("absent")}
    found = declared(others["a"], others["b"], make_step("c", dependencies=others))
    assert found["c"]["needs"] == ["a"]


def test_tasks_keep_their_order_and_run_side_by_side():
    order = edges.task_order([["init", "a", "b"], ["init", "c"], ["d"]], finished=())
    assert order == {"init": [], "a": ["init"], "b": ["a"], "c": ["init"], "d": []}


def test_one_unchecked_step_keeps_its_whole_task_in_order():
    order = edges.task_order([["a", "b"], ["c", "d", "e"]], (), unordered=set("abcd"))
    assert order == {"a": [], "b": [], "c": [], "d": ["c"], "e": ["d"]}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 7), unique=True), max_size=5), st.sets(st.integers(0, 7)))
def test_any_tasks_keep_the_serial_order_without_a_cycle(tasks, finished):
    order = edges.task_order(tasks, finished)
    awaited = {}
    for step in graphlib.TopologicalSorter(order).static_order():
        before = [other for other in order[step] if other not in finished]
        awaited[step] = set(before).union(*(awaited[other] for other in before))
    serial = list(dict.fromkeys(step for task in tasks for step in task))
    for task in tasks:
        for position, step in enumerate(task):
            earlier = set(task[:position]) & set(serial[: serial.index(step)])
            assert earlier - finished <= awaited[step]


@pytest.mark.parametrize(
    "change, shown",
    [
        ({}, True),
        ({"violations": [{"rule": "logging"}]}, True),
        ({"violations": [{"rule": "undeclared_read"}]}, False),
        ({"violations": [{"rule": "stray_write"}]}, False),
        ({"files_checked": False}, False),
        ({"checked_at": 1}, False),
        ({"violations": None}, False),
    ],
)
def test_only_a_current_clean_check_frees_a_step(make_step, tmp_path, change, shown, monkeypatch):
    monkeypatch.setattr(edges.configs, "path_of", lambda step: f"{tmp_path}/task.cfg")
    steps = {"a": make_step("a")}
    later = time.time() + 10
    entry = {"path": "a", "files_checked": True, "checked_at": later, "violations": []} | change
    (tmp_path / "watchbill_check.json").write_text(json.dumps({"version": 1, "steps": [entry]}))
    assert ("a" in edges.shown_independent(tmp_path, steps)) == shown
    os.utime(tmp_path / "task.cfg", (later + 1, later + 1))
    assert not edges.shown_independent(tmp_path, steps)
