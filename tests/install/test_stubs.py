"""_core.pyi says what the extension has."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from nanobind.stubgen import StubGen

from harness import ROOT
from watchbill import _core

# stubtest cannot see into nanobind's functions and classes. The second test does.
OPAQUE = re.compile(r'is not a function|metaclass differs|have \*args parameter "args"')


def test_stubtest_finds_the_same_names(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "watchbill._core"]
    command += ["--mypy-config-file", ROOT / "pyproject.toml"]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    findings = done.stdout.splitlines()
    assert findings or done.returncode == 0
    assert [line for line in findings if not OPAQUE.search(line)] == []


def arities(source):
    """For each function and method, how many arguments it takes and how many are optional."""
    module = ast.parse(source)
    return {
        (getattr(scope, "name", ""), node.name): (
            len(node.args.posonlyargs + node.args.args + node.args.kwonlyargs),
            len(node.args.defaults),
        )
        for scope in (module, *(node for node in module.body if isinstance(node, ast.ClassDef)))
        for node in scope.body
        if isinstance(node, ast.FunctionDef) and not node.decorator_list
    }


def test_functions_take_the_arguments_that_nanobind_bound():
    bound = StubGen(_core)
    bound.put(_core)
    assert arities(Path(_core.__file__).with_name("_core.pyi").read_text()) == arities(bound.get())


def test_the_python_types_are_those_of_the_structs():
    written = (ROOT / "python/watchbill/base/types.pyi").read_text()
    assert written == _core.python_types(), "run 'make types'"
