import configparser
import io
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import watchbill as wb
from watchbill.base.errors import Refusal
from watchbill.config.stored import StoredConfig

CLEAN = "[mesh]\ncells = 4\nname = coarse grid\nlist = a, b\n"


def read(tmp_path, contents):
    path = tmp_path / "user file.cfg"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    config = wb.Config()
    config.add_user_config(str(path))
    return config


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\n", "  # why\n"),
        CLEAN.replace(" = ", ": "),
        CLEAN.replace(" = ", "\xa0=\xa0"),
        CLEAN.replace("\n", "\n    "),
        CLEAN.replace("[mesh]", "; note\n[ mesh ]").replace("cells", "CELLS").rstrip(),
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, text):
    expected = {"cells": "4", "name": "coarse grid", "list": "a, b"}
    assert dict(read(tmp_path, text)["mesh"]) == expected


@pytest.mark.parametrize(
    ("contents", "line", "cause"),
    [
        ("cells = 4\n", 1, "in no section"),
        ("[mesh]\ncells 4\n", 2, "cannot make sense"),
        ("[mesh]\ncells = 4\ncells = 5\n", 3, "already on line 2"),
        ("[mesh]\ncells = 4\n name = x\n", 3, "is indented"),
        ("[mesh]\nroot = $HOME/x\n", 2, "refers to nothing"),
        ("[mesh]\nname = café\n".encode("latin-1"), 2, "not UTF-8"),
        (CLEAN.encode("utf-16"), 1, "not UTF-8"),
    ],
)
def test_bad_files_are_refused_by_line(tmp_path, contents, line, cause):
    with pytest.raises(wb.Refusal, match=f"user file.cfg, line {line}: .*{cause}"):
        read(tmp_path, contents)


def test_a_bad_value_names_its_line(tmp_path):
    config = read(tmp_path, CLEAN + "other = ${nowhere}\n")
    with pytest.raises(wb.Refusal, match=r"line 3: \[mesh\] name: 'coarse grid' is not a whole"):
        config["mesh"].getint("name")
    with pytest.raises(wb.Refusal, match=r"line 5: \[mesh\] other"):
        config.get("mesh", "other")


def test_a_hash_in_a_colour_or_in_quotes_is_kept(tmp_path):
    config = read(tmp_path, "[p]\nc = #ff0000 #00ff00 # two\nt = 'run # 3' # title\nu = a \\# b\n")
    assert dict(config["p"]) == {"c": "#ff0000 #00ff00", "t": "'run # 3'", "u": "a # b"}


def test_references_paths_and_expressions(tmp_path, monkeypatch):
    monkeypatch.setenv("WHERE", "/data")
    monkeypatch.chdir(tmp_path)
    text = (
        "[paths]\na = ${env:WHERE}/x\nb = ${a}/y\nc = 'my dir'\n[s]\nd = ${paths:b}\ne = [1,\n 2]\n"
    )
    config = read(tmp_path, text)
    assert config.get("s", "d") == "/data/x/y"
    assert config.get("paths", "c") == str(tmp_path / "my dir")
    assert config.getexpression("s", "e") == [1, 2]


def test_a_value_goes_on_past_a_comment_or_a_blank_line(tmp_path):
    config = read(tmp_path, "[s]\nyears = [1,\n  # 2,\n  3,\n\n  4]\n# How deep\ndepth = 5\n")
    written = io.StringIO()
    config.write(written)
    for each in (config, read(tmp_path, written.getvalue())):
        assert each.getexpression("s", "years") == [1, 3, 4]
    assert "# How deep" in written.getvalue()
    assert "# 2," not in written.getvalue()


def test_a_variable_that_is_not_set_is_refused_when_its_option_is_read(tmp_path, monkeypatch):
    monkeypatch.delenv("NOWHERE", raising=False)
    monkeypatch.setenv("BLANK", "")
    text = "[s]\na = ${env:NOWHERE}/x\nb = ${a}\nc = $${env:NOWHERE}\nd = x${env:BLANK}\n"
    config = read(tmp_path, text)
    assert (config.get("s", "c"), config.get("s", "d")) == ("${env:NOWHERE}", "x")
    for option in "ab":
        with pytest.raises(wb.Refusal, match="the environment variable NOWHERE is not set"):
            config.get("s", option)


def test_the_user_layer_outranks_later_defaults_and_survives_copying(tmp_path):
    config = read(tmp_path, CLEAN)
    config.set("mesh", "cells", "9")
    config.set("mesh", "depth", "2", comment="How deep")
    for twin in (config, config.copy(), pickle.loads(pickle.dumps(config))):
        assert (twin.getint("mesh", "cells"), twin.getint("mesh", "depth")) == (4, 2)
    text = io.StringIO()
    config.write(text)
    assert re.search(f"# How deep\n# source: {__file__}\ndepth = 2", text.getvalue())


def test_an_inherited_option_can_be_removed_without_touching_its_owner(tmp_path):
    config = read(tmp_path, CLEAN)
    twin = config.copy()
    assert twin.remove_option("mesh", "cells")
    assert not twin.has_option("mesh", "cells")
    assert config.has_option("mesh", "cells")


lines = st.text("ab #\\'\"=[];:%", min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(lines, min_size=1, max_size=3).map("\n".join))
def test_a_value_set_in_code_comes_back_from_its_file(tmp_path_factory, value):
    config = wb.Config()
    config.set("s", "o", value)
    path = tmp_path_factory.getbasetemp() / "round.cfg"
    with path.open("w") as file:
        config.write(file)
    assert StoredConfig(str(path)).get("s", "o") == value


GETTERS = ["get", "getint", "getfloat", "getboolean", "getlist", "getexpression", "getnumpy"]


def refusal_of(kind, action):
    with pytest.raises(kind) as caught:
        action()
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, Refusal)
    assert "user file.cfg" in error.cause
    return str(error)


@pytest.mark.parametrize("getter", GETTERS)
def test_what_is_missing_is_named_with_its_file_and_nearest_spelling(tmp_path, getter):
    config = read(tmp_path, CLEAN)
    get, get_in_section = getattr(config, getter), getattr(config["mesh"], getter)
    option, section = "no option 'cels' in .mesh.*mean 'cells'", "no section .mash.*mean 'mesh'"
    for kind, action, expected in (
        (configparser.NoOptionError, lambda: get("mesh", "cels"), option),
        (configparser.NoSectionError, lambda: get("mash", "cells"), section),
        (configparser.NoSectionError, lambda: config.options("mash"), section),
        (configparser.NoSectionError, lambda: config.items("mash"), section),
        (KeyError, lambda: config["mesh"]["cels"], option),
        (KeyError, lambda: config["mash"], section),
    ):
        assert re.search(expected, refusal_of(kind, action), re.S)
    if getter == "get":
        assert get_in_section("cels") is None
    else:
        assert "'cells'" in refusal_of(configparser.NoOptionError, lambda: get_in_section("cels"))
    for fallback in (None, 7):
        assert get("mesh", "cels", fallback=fallback) == fallback
        assert get("mash", "cells", fallback=fallback) == fallback
        assert get_in_section("cels", fallback=fallback) == fallback


def test_an_option_in_another_section_is_pointed_out(tmp_path):
    config = read(tmp_path, CLEAN + "[time]\n")
    assert config["time"].getint("cells", 3) == 3
    with pytest.raises(configparser.NoOptionError, match=r"the one in \[mesh\]") as caught:
        config.get("time", "cells")
    assert (caught.value.section, caught.value.option) == ("time", "cells")
