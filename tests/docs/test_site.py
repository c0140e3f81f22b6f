"""The manual builds without a warning, and its API reference covers every public name."""

import dataclasses
import inspect
import re
import subprocess
import sys

import pytest

import watchbill as wb
from harness import ROOT
from watchbill.check.conformance import Violation
from watchbill.pool.executor import Executor
from watchbill.pool.facts import Cost, Lease
from watchbill.pool.future import Future
from watchbill.science.netcdf import NetCDF

PAGE = (ROOT / "docs/api.md").read_text()
# Users do not import the second group, but are handed objects of these classes.
PUBLIC = [
    *(getattr(wb, name) for name in wb.__all__),
    *(Executor, Future, Lease, Cost, type(wb.here()), NetCDF, Violation),
]
CLASSES = [public for public in PUBLIC if inspect.isclass(public)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs"]
    subprocess.run([sys.executable, "-m", "sphinx", *options, ROOT, directory], check=True)
    return directory


@pytest.fixture(scope="module")
def entries(site):
    """The names, such as `Step.run`, for which the built reference has an entry."""
    found = re.findall(r'<dt [^>]*id="watchbill\.([\w.]+)"', (site / "docs/api.html").read_text())
    return {re.sub(r"^([a-z_]+\.)+", "", name) for name in found}


def members(kind):
    """The public methods and attributes of a class, but for those of `tuple` and `Exception`."""
    names = set(dir(kind))
    for base in kind.__mro__:
        if base.__module__.startswith("watchbill"):
            names.update(inspect.get_annotations(base))
            names.update(re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base)))
    for builtin in (tuple, Exception):
        if issubclass(kind, builtin):
            names -= set(dir(builtin))
    return {name for name in names if not name.startswith("_")}


def tabled(kind):
    """The names in the first column of the tables that follow the class's entry on the page."""
    after = re.split(rf"\.\. auto\w+:: [\w.]+\.{kind.__name__}\b", PAGE)[1].split(".. auto")[0]
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| ([^|]+)", after))))


def internal(kind):
    """The names that the page says are not for users."""
    notes = " ".join(re.findall(r"(?s)Only watchbill\sitself\sshould.*?\n\n", PAGE))
    return set(re.findall(rf"`{kind.__name__}\.(\w+)`", notes))


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_each_public_name_has_a_docstring_and_an_entry(public, entries):
    assert public.__name__ in entries
    assert public.__doc__
    if dataclasses.is_dataclass(public) or hasattr(public, "_fields"):
        assert not public.__doc__.startswith(f"{public.__name__}("), "Python made this docstring up"


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_each_public_method_and_attribute_is_described(kind, entries):
    assert tabled(kind) | internal(kind) <= members(kind), "the page names something that is gone"
    for name in sorted(members(kind) - internal(kind)):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) or name not in tabled(kind):
            listed = entries & {f"{base.__name__}.{name}" for base in kind.__mro__}
            assert listed, f"{name} needs a docstring or, as an attribute, a row in docs/api.md"
            assert inspect.getdoc(member), f"{name} has no docstring"


def test_the_site_can_be_searched_and_loads_nothing_from_elsewhere(site):
    assert "run_with_pool" in (site / "searchindex.js").read_text()
    assert "docs/tutorial.html" in (site / "index.html").read_text()
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)\b[^>]*"(https?:)?//', page.read_text()), page
