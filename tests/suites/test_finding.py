import json

import pytest
from command_line import Project

TASKS = """
    wide = Write(ocean, "b", ["a"], ntasks=8, min_tasks=2, cpus_per_task=3)
    task("channel", Write(ocean, "a"), wide)
    task("bell", Write(ocean, "c", cores=5))
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "my project", TASKS)
    project.write("suites/nightly.txt", "ocean/bell\nocean/channel\n")
    project.write("machines/summit.cfg", "[parallel]\nsystem = single_node\n")
    return project


def test_list_shows_tasks_suites_and_machines(project):
    assert project.call("list", "model.py") == "Tasks:\n   0: ocean/channel\n   1: ocean/bell\n"
    assert "- c: ocean/c" in project.call("list", "model", "-n", "1", "-v")
    (task,) = json.loads(project.call("list", "model.py", "-t", "oc.*/be", "--json"))
    assert (task["number"], task["path"]) == (1, "ocean/bell")
    assert "-c ocean -t nightly" in project.call("list", "model.py", "--suites")
    assert "  summit\n" in project.call("list", "model.py", "--machines")


def test_components_come_from_entry_points(project):
    project.write("m-1.dist-info/METADATA", "Name: m\nVersion: 1\n")
    project.write("m-1.dist-info/entry_points.txt", "[watchbill.components]\nocean = model:ocean\n")
    paths = [str(project.directory), *filter(None, [project.environment.get("PYTHONPATH")])]
    project.environment["PYTHONPATH"] = ":".join(paths)
    project.call("setup", "-n", "1", "-w", "work")
    project.call("serial", "--local-nodes", "1", "--cores-per-node", "5", cwd="work")
    assert project.ran() == ["c"]


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("setup model.py -t ocean/chanel", "did you mean 'ocean/channel'"),
        ("setup modle.py", "did you mean 'model.py'"),
        ("setup model.py -m sumit", "did you mean 'summit'"),
        ("setup model.py -n 2", "from 0 to 1"),
        ("setup model.py -n 1 --cached d", "choose from c"),
        ("setup model.py -f none.cfg", "no config file"),
        ("setup model.py -b none", "cannot be the baseline"),
        ("setup model.py --build", "does not build"),
        ("suite model.py -c ocaen -t nightly", "did you mean 'ocean'"),
        ("suite model.py -c ocean -t nighty", "did you mean 'nightly'"),
    ],
)
def test_a_wrong_name_is_refused_with_the_next_move(project, words, hint):
    assert hint in project.call(*words.split(), "-w", "work", status=2)


def test_a_suite_file_as_people_save_it(project):
    project.write(
        "suites/nightly.txt", "\ufeff# all\r\n  ocean/bell/  # quick\r\n\r\nocean/channel "
    )
    printed = project.call("suite", "model.py", "-c", "ocean", "-t", "nightly", "-w", "work")
    assert "  ocean/bell\n  ocean/channel\ntarget cores: 24\nminimum cores: 5\n" in printed
    provenance = (project.work / "provenance").read_text()
    assert "command: watchbill suite model.py -c ocean -t nightly -w work\n" in provenance
    assert "tasks:\n  ocean/bell\n" in provenance


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ocean/bell\nocean/chanel\n", "line 2: there is no task 'ocean/chanel'"),
        ("cached\nocean/bell\n", "line 1: 'cached' names no task"),
        ("ocean/bell\n\ncached: z\n", "line 3: task 'ocean/bell' has no step 'z'"),
    ],
)
def test_a_bad_suite_file_is_refused_by_line(project, text, message):
    file = project.write("mine.txt", text)
    printed = project.call("suite", "model.py", "-c", "ocean", "-t", file, "-w", "work", status=2)
    assert f"{file}, {message}" in printed


@pytest.mark.parametrize("file", ["my-analysis.v2.py", "colorsys.py", "watchbill.py"])
def test_steps_unpickle_on_every_node_whatever_their_file_is_called(tmp_path, file):
    source = """
        import helper
        class Paint(Write):
            def text(self):
                import colorsys
                return f"{colorsys.rgb_to_hsv(0, 0, 0)} {helper.WORD} {self.say()}"
        for name in "ab":
            task(f"t{name}", step := Paint(ocean, name))
            step.say = lambda: "lambda"
    """
    project = Project(tmp_path, source, file)
    project.write("helper.py", "WORD = 'beside'")
    project.run("--local-nodes", "2", "--cores-per-node", "1")
    assert {step["node"] for step in project.steps().values()} == {"node0", "node1"}
    assert project.output("b").read_text() == "(0.0, 0.0, 0) beside lambda"
