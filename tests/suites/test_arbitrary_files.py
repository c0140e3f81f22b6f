"""Whatever bytes a suite or config file holds, it is read or refused."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from suites.any_file import check_config_file, check_suite_file

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)
SPACES = [" ", "\t", "\n", "\n", "\n ", "\r", "\f", "\x1c", "\x85", "\xa0", "\u2028", "\ufeff"]


def files(starts, words):
    """Random bytes are seldom even text, so most files are made of the format's own words."""
    word = st.sampled_from([*words, *SPACES]) | st.characters(codec="utf-8")
    line = st.tuples(st.sampled_from(starts), st.lists(word, max_size=5).map("".join))
    lines = st.lists(line.map("".join), max_size=5)
    return st.binary() | lines.map(lambda rest: "\n".join([starts[0], *rest]).encode())


CONFIGS = files(
    ["[paths]", "[a]", "[DEFAULT]", "[", "a = ", "b = ", "c: ", "  ", ""],
    [*"ab[]=:#;\\$~%\"'{}", "$$", "${a}", "${b}", "${a:b}", "${a:b:c}", "${env:NO_SUCH}", "${"],
)
SUITES = files(
    ["ocean/bell", "cached", "cached: ", "#", ""],
    ["ocean", "bell", "mesh", "_all", "..", *"/:,#"],
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("arbitrary") / "file"


@SEEDED
@given(contents=CONFIGS)
@example(contents=b"[" + b" " * 100_000 + b"a")
@example(contents=b"[a]\na" + b" " * 1_000_000 + b"b")
def test_any_config_file_is_read_or_refused(file, contents):
    file.write_bytes(contents)
    check_config_file(file)


@SEEDED
@given(contents=SUITES)
def test_any_suite_file_is_read_or_refused(file, contents):
    file.write_bytes(contents)
    check_suite_file(file)
