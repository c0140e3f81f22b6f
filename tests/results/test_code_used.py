"""An edit reruns the steps that use the edited code, and no others."""

import sys

import pytest
from command_line import Project

exact = pytest.mark.skipif(sys.version_info < (3, 12), reason="Python 3.11 cannot watch calls")

SOURCE = '''
import importlib
import helper
from helper import imported_by_name
from package import *

DEPTH = 10
OTHER = 20

def computed():
    return "computed 1"

TABLE = {"first": computed()}
TABLE["second"] = "assigned 1"
HOOKS = []

def register(function):
    HOOKS.append(function)
    return function

@register
def hook():
    return "hook 1"

def set_mode(mode):
    global MODE
    MODE = mode

set_mode("mode 1")
helper.PATCHED = "patched 1"

def with_default(value="default 1"):
    """A docstring."""
    return value  # a comment

class Base(Write):
    colour = "colour 1"

    def inherited(self):
        return "inherited 1"

class Child(Base):
    def text(self):
        return self.inherited() + self.colour

class Calls(Write):
    def __init__(self, name, function):
        super().__init__(ocean, name)
        self.function = function

    def text(self):
        return str(self.function())

class InPiece(Write):
    def run_with_pool(self, pool):
        self.value = pool.submit(helper.in_piece).result()
        self.run()

def constant(): return DEPTH
def table(): return TABLE
def hooks(): return [each() for each in HOOKS]
def mode(): return MODE
def default(): return with_default()
def attribute(): return helper.by_attribute()
def by_name(): return imported_by_name()
def patched(): return helper.PATCHED
def starred(): return from_package()
def late():
    from late_module import WORD
    return WORD
def by_text(): return getattr(importlib.import_module("_".join(["by", "text"])), "WORD")

functions = [constant, table, hooks, mode, default, attribute, by_name, patched, starred, late]
steps = [Calls(function.__name__, function) for function in functions]
task("t", *steps, Child(ocean, "child"), InPiece(ocean, "piece", workers=1))
task("u", Calls("anonymous", lambda: OTHER), Write(ocean, "downstream", ["constant"]))
'''
FILES = {
    "helper.py": """
        PATCHED = None
        def by_attribute(): return "attribute 1"
        def imported_by_name(): return "name 1"
        def in_piece(): return "piece 1"
        def unused(): return "unused 1"
    """,
    "package/__init__.py": "from .inner import from_package",
    "package/inner.py": "def from_package(): return 'package 1'",
    "late_module.py": "WORD = 'late 1'",
}


def finished(tmp_path, source, files):
    project = Project(tmp_path, source)
    for name, text in files.items():
        project.write(name, text)
    project.run()
    project.ran()
    return project


def after(project, name, old, new):
    project.replace(name, old, new)
    project.run()
    return sorted(project.ran())


def test_each_edit_reruns_just_the_steps_that_use_it(tmp_path):
    project = finished(tmp_path, SOURCE, FILES)
    edits = [
        ("model.py", "DEPTH = 1", ["constant", "downstream"]),
        ("model.py", "OTHER = 2", ["anonymous"]),
        ("model.py", "computed 1", ["table"]),
        ("model.py", "assigned 1", ["table"]),
        ("model.py", "hook 1", ["hooks"]),
        ("model.py", "mode 1", ["mode"]),
        ("model.py", "patched 1", ["patched"]),
        ("model.py", "default 1", ["default"]),
        ("model.py", "colour 1", ["child"]),
        ("model.py", "inherited 1", ["child"]),
        ("helper.py", "attribute 1", ["attribute"]),
        ("helper.py", "name 1", ["by_name"]),
        ("helper.py", "piece 1", ["piece"]),
        ("helper.py", "unused 1", []),
        ("package/inner.py", "package 1", ["starred"]),
        ("late_module.py", "late 1", ["late"]),
    ]
    for name, text, steps in edits:
        assert after(project, name, text, f"{text}1") == steps, text
    assert "its source changed" in project.reasons()["late"]


def test_comments_layout_and_additions_rerun_nothing(tmp_path):
    project = finished(tmp_path, SOURCE, FILES)
    project.replace("model.py", "A docstring", "Another\n\n    docstring")
    project.replace("model.py", "# a comment", "# another")
    project.replace("model.py", '{"first": computed()}', "{\n  'first' : computed(),\n}")
    project.replace("model.py", "import helper\n", "import helper, json\nNEW = 1\n")
    project.replace("late_module.py", "WORD", "# a comment\nWORD")
    addition = 'def new(): return json.dumps(NEW)\ntask("v", Calls("new", new))\ntask("u"'
    assert after(project, "model.py", 'task("u"', addition) == ["new"]


def test_what_changes_the_whole_process_reruns_every_step(tmp_path):
    source = """
import decimal
def configure():
    decimal.DefaultContext.prec = 5
configure()
os.environ["MODE"] = "1"
task("t", Write(ocean, "a"), Write(ocean, "b"))
"""
    project = finished(tmp_path, source, {"patch.py": ""})
    assert after(project, "model.py", '"1"', '"2"') == ["a", "b"]
    assert after(project, "model.py", "prec = 5", "prec = 6") == ["a", "b"]
    assert "configure in model.py" in project.reasons()["a"]
    assert after(project, "model.py", "import decimal", "import decimal, patch") == ["a", "b"]


def test_a_new_call_at_the_top_level_counts_for_those_that_it_affects(tmp_path):
    source = """
SIZES = {"cells": 1}
def refine(): SIZES["cells"] *= 4
class A(Write):
    def text(self): return str(SIZES)
# refine()
task("t", A(ocean, "a"), Write(ocean, "b"))
"""
    assert after(finished(tmp_path, source, {}), "model.py", "# refine()", "refine()") == ["a"]


def test_a_new_override_counts(tmp_path):
    source = 'class A(Write):\n    size = 1\ntask("t", A(ocean, "a"), Write(ocean, "b"))'
    project = finished(tmp_path, source, {})
    assert after(project, "model.py", "size = 1", "size = 1\n    def text(self): return ''") == [
        "a"
    ]


LOOKUPS = """
import importlib, schemes
def red(): return "red 1"
def blue(): return "blue 1"
COLOURS = {"red": red, "blue": blue}

class Plots(Write):
    def plot_map(self): return "map 1"
    def plot_line(self): return "line 1"
    def text(self): return getattr(self, f"plot_{self.name}")()

class Colours(Write):
    def text(self): return COLOURS[self.name]()

class Schemes(Write):
    def text(self): return getattr(schemes, self.name.upper())

class Loads(Write):
    def text(self): return importlib.import_module("late").first()

task("t", Plots(ocean, "map"), Plots(ocean, "line"), Colours(ocean, "red"), Colours(ocean, "blue"))
task("u", Schemes(ocean, "upwind"), Loads(ocean, "loads"))
"""
LATE = {
    "schemes.py": "UPWIND = 'upwind 1'",
    "late.py": "def first(): return 'first 1'\ndef second(): return 'second 1'",
}


def test_code_that_is_looked_up_by_text_counts(tmp_path):
    project = finished(tmp_path, LOOKUPS, LATE)
    assert "map" in after(project, "model.py", "map 1", "map 2")
    assert "red" in after(project, "model.py", "red 1", "red 2")
    assert after(project, "schemes.py", "upwind 1", "upwind 2") == ["upwind"]
    assert after(project, "late.py", "first 1", "first 2") == ["loads"]
    assert project.output("loads").read_text() == "first 2"


@exact
def test_a_function_that_a_step_could_have_called_but_did_not_is_not_its_concern(tmp_path):
    project = finished(tmp_path, LOOKUPS, LATE)
    assert after(project, "model.py", "map 1", "map 2") == ["map"]
    assert project.reasons() == {"map": "its source changed (Plots.plot_map in model.py)"}
    assert after(project, "model.py", "red 1", "red 2") == ["red"]
    assert after(project, "late.py", "second 1", "second 2") == []


def test_an_edit_made_during_the_run_is_not_taken_for_the_code_that_ran(tmp_path):
    source = """
        import helper
        class Edits(Write):
            def text(self):
                subprocess.run(["sed", "-i", "s/old/new/", helper.__file__])
                return helper.WORD
        task("t", Edits(ocean, "a"))
    """
    project = finished(tmp_path, source, {"helper.py": "WORD = 'old'"})
    assert project.output("a").read_text() == "old"
    project.run()
    assert project.output("a").read_text() == "new"


def test_the_copy_of_the_source_is_no_more_public_than_the_source(tmp_path):
    tmp_path.chmod(0o700)
    project = finished(tmp_path, 'task("t", Write(ocean, "a"))', {})
    (copy,) = (project.work / ".watchbill/code").iterdir()
    assert copy.stat().st_mode & 0o077 == 0
    copy.unlink()
    assert "the record of its code cannot be read" in project.run()


REGISTRY = """
class Registry(list):
    def add(self, item):
        self.append(item)
        return item
CHECKS = Registry()
"""
COMPILER = """
import inspect
def jit(function):
    text = inspect.getsource(function)
    return lambda: text
"""


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (
            "from registry import CHECKS\nvalue = CHECKS.__len__\n#",
            "\n#",
            "\n@CHECKS.add\ndef new(): pass",
        ),
        (
            "from registry import CHECKS\nDYE = CHECKS.add(1)\nvalue = CHECKS.copy",
            "add(1)",
            "add(22)",
        ),
        ("import compiler\n@compiler.jit\ndef value():\n    return 1", "return 1", "return 22"),
        (
            "import runpy, tool\n"
            "def value(): return runpy.run_path(tool.__file__, None, '__main__')['X']",
            "X = 1",
            "X = 22",
        ),
    ],
    ids=["registered", "altered_in_an_assignment", "compiled_by_a_library", "run_as_a_script"],
)
def test_code_that_the_step_does_not_plainly_call_counts(tmp_path, monkeypatch, source, old, new):
    if "runpy" in source and sys.version_info < (3, 12):
        pytest.skip("Python 3.11 cannot watch calls")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/site-packages", prepend=":")
    step = '\nclass A(Write):\n    def text(self): return str(value())\ntask("t", A(ocean, "a"))'
    files = {
        "registry.py": REGISTRY,
        "site-packages/compiler.py": COMPILER,
        "tool.py": "if __name__ == '__main__':\n    X = 1",
    }
    project = finished(tmp_path, source + step, files)
    before = project.output("a").read_text()
    assert after(project, "tool.py" if "runpy" in source else "model.py", old, new) == ["a"]
    assert project.output("a").read_text() != before


def test_an_edit_to_what_setup_calls_takes_effect_without_being_asked_to_set_up(tmp_path):
    source = """
def namelist(): return "old"
class A(Write):
    def setup(self): self.work_path("namelist").write_text(namelist())
    def text(self): return Path("namelist").read_text()
task("t", A(ocean, "a"))
"""
    project = finished(tmp_path, source, {})
    project.replace("model.py", '"old"', '"newer"')
    assert "setting up again" in project.call("parallel", cwd="work")
    assert project.output("a").read_text() == "newer"
