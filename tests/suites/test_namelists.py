import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import Project

from watchbill.base.errors import Refusal
from watchbill.science.namelists.namelist import Namelist

TYPES = "&g on = F, dt = 1d0, mesh = 'a', levels = 1, wave = (0, 1), grid%nx = 1, grid%ny = 2 /"


@pytest.fixture
def write(tmp_path):
    def write(*layers):
        """Each layer is the text of a file or a dict of options."""
        namelist = Namelist("the namelist")
        for layer in layers:
            if isinstance(layer, str):
                (tmp_path / "defaults.nml").write_text(layer)
                namelist.read(str(tmp_path / "defaults.nml"))
            else:
                namelist.override(layer)
        return namelist.text()

    return write


def lines(text):
    return [line.strip() for line in text.splitlines() if line.startswith(" ")]


# Defaults, options and the lines that they come to.
ARRAYS = [
    ("a = 1, 2,\n 3 4", {}, ["a = 1, 2, 3, 4"]),
    ("a = 2*5, 2*, 6", {}, ["a = 5, 5, , , 6"]),
    ("a(1) = 1, 2,\n 3", {}, ["a(1) = 1, 2, 3"]),
    ("a(2) = 1, , 3", {}, ["a(2) = 1, 1*, 3"]),
    ("a(3) = 3, a(1) = 1", {}, ["a(1:3) = 1, , 3"]),
    ("a(1:5:2) = 1, 2, 3", {}, ["a(1:5) = 1, , 2, , 3"]),
    ("z = 1, 2, 3, z(1) = 9", {}, ["z = 1, 2, 3", "z(1) = 9"]),
    ("m(2,:) = 1, 2", {}, ["m(2,:) = 1, 2"]),
    ("m(1:2,1:2) = 1, 2, 3, 4", {}, ["m(1:2,1) = 1, 2", "m(1:2,2) = 3, 4"]),
    ("t(2)%y(2) = 1, 2, t(1)%x = 3", {}, ["t(2)%y(2) = 1, 2", "t(1)%x = 3"]),
    ("s(2:4) = 'abc'", {}, ["s(2:4) = 'abc'"]),
    ("s = 'a/b!\tc\nd'", {}, ["s = 'a/b!\tcd'"]),
    ("on = .T", {}, ["on = .T"]),
    ("a = 1, 2,\n 3", {"a": [7, 8]}, ["a = 7, 8"]),
    ("a(3) = 1, a(4) = 2", {"a": (7, 8)}, ["a = 7, 8"]),
    ("z(0:2) = 3*1", {"z": [7, None, 8]}, ["z(0:2) = 7, , 8"]),
    ("a = 1, 2, 3", {"A( 2 )": 7}, ["a = 1, 2, 3", "a(2) = 7"]),
    ("a = 1, 2, 3", {"a(2)": 7, "a": 9}, ["a = 9"]),
    ("m(2,2) = 1", {"m": np.array([[1, 2], [3, 4]])}, ["m(:,1) = 1, 2", "m(:,2) = 3, 4"]),
    ("m(:,1) = 1, 2, m(:,2) = 3, 4", {"m": range(3)}, ["m = 0, 1, 2"]),
    ("t(1)%x = 1, t(1)%y = 2, 3", {"t(1)%y": [7]}, ["t(1)%x = 1", "t(1)%y = 7"]),
    ("t(1)%x = 1, t(2)%x = 2", {"t": [None, {"x": 7}]}, ["t(1)%x = 1", "t(2)%x = 7"]),
]


@pytest.mark.parametrize(("defaults", "options", "expected"), ARRAYS)
def test_arrays_are_kept_or_replaced_whole(write, defaults, options, expected):
    assert lines(write(f"&g {defaults} /", options)) == expected


@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_fortran_reads_the_copy_as_it_does_the_defaults(write, tmp_path):
    (tmp_path / "echo.f90").write_text("""
        type pair; integer :: x = -1, y(3) = -1; end type
        integer :: a(6) = -1, z(0:3) = -1, m(2, 0:2) = -1
        character(12) :: s = '------'; logical :: on = .false.; type(pair) :: t(2)
        namelist /g/ a, z, m, s, on, t
        read(*, nml=g); write(*, nml=g)
        end
    """)
    subprocess.run(["gfortran", "echo.f90", "-o", "echo"], cwd=tmp_path, check=True)

    def read(text):
        return subprocess.check_output([tmp_path / "echo"], input=text, text=True)

    for defaults, _, _ in ARRAYS:
        text = f"&g\n{defaults}\n/\n"
        assert read(write(text)) == read(text), defaults


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("on", True, ".true."),
        ("on", np.bool_(True), ".true."),
        ("on", "True", ".true."),
        ("on", [".true.", "F"], ".true., .false."),
        ("dt", 2, "2"),
        ("dt", np.float32(0.5), "0.5"),
        ("dt", "2.5d-1", "0.25"),
        ("dt", None, ","),
        ("levels", 3.0, "3"),
        ("levels", "3, 4", "3, 4"),
        ("levels", (np.int8(3), 4), "3, 4"),
        ("levels", np.arange(2.0), "0, 1"),
        ("mesh", Path("in/b.nc"), "'in/b.nc'"),
        ("mesh", 240, "'240'"),
        ("mesh", ".true.", "'.true.'"),
        ("mesh", 'it\'s "a\\"', "'it''s \"a\\\"'"),
        ("wave", 1 - 2j, "(1.0, -2.0)"),
        ("wave", 2, "(2.0, 0.0)"),
        ("+levels", 2.5, "2.5"),
    ],
)
def test_values_take_the_type_of_the_default(write, name, value, expected):
    for options in ({name: value}, {"g": {name: value}}):
        assert f"{name.lstrip('+')} = {expected}" in lines(write(TYPES, options))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("on", 1),
        ("on", "yes"),
        ("dt", True),
        ("dt", "fast"),
        ("dt", "1, on = T"),
        ("dt", ""),
        ("dt", 1j),
        ("levels", 2.5),
        ("levels", {1, 2}),
        ("levels", [1, [2]]),
        ("mesh", False),
        ("mesh", "a\nb"),
        ("grid%nx", "many"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(write, name, value):
    with pytest.raises(Refusal, match=f"the namelist: '{name}'"):
        write(TYPES, {name: value})


@pytest.mark.parametrize(
    "options", [{"grid": {"nx": 7}}, {"g": {"grid": {"NX": 7}}}, {"grid%nx": 7}]
)
def test_a_field_is_set_and_the_others_are_kept(write, options):
    assert {"grid%nx = 7", "grid%ny = 2"} <= set(lines(write(TYPES, options)))


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        ({"levls": 2}, "'levels'"),
        ({"g": {"levls": 2}}, "'levels'"),
        ({"output": {"levels": 2}}, "'levels' in 'g'"),
        ({"outptu": {"every": 2}}, "'output'"),
        ({"grid%nxx": 2}, "'grid%nx'"),
    ],
)
def test_a_misspelt_name_is_refused(write, options, meant):
    with pytest.raises(Refusal, match=f"did you mean {meant}"):
        write(f"{TYPES}\n&output every = 1 /", options)


def test_a_new_option_is_noted_unless_it_is_marked(write, capsys):
    assert "tides = .true." in write(TYPES, {"g": {"tides": True}})
    assert "no option 'tides' in &g, so it is added" in capsys.readouterr().out
    text = write(TYPES, {"g": {"+levels2": 2}, "+gg": {"mesh": 1}}, {"levels2": 3})
    assert text.endswith("    levels2 = 3\n/\n\n&gg\n    mesh = 1\n/\n")
    assert write({"g": {"x2": 2, "x1": 1}}) == "&g\n    x1 = 1\n    x2 = 2\n/\n"
    assert capsys.readouterr().out == ""


def test_a_later_file_overrides_an_earlier_one(write):
    text = write(
        "&g a = 1, 2, b = 3, 4, c = 5 /", {"b(1)": 0}, "$G a = 7, b(1) = 8 $end &h d = 9 /"
    )
    assert lines(text) == ["a = 7", "b = 3, 4", "c = 5", "b(1) = 8", "d = 9"]


def test_the_layout_does_not_change_since_finished_steps_rest_on_it(write):
    defaults = (
        '! R&D\n&Time\n DT = "1" ! step\n nu=1.0D3, Z(1)=1 z(2)=2\n/\n&io on=T\n&end\n&none /'
    )
    assert write(defaults, {"dt": "it's", "z": [3]}) == (
        '&time\n    dt = "it\'s"\n    nu = 1000.0\n    z(1) = 3\n/\n\n'
        "&io\n    on = .true.\n/\n\n&none\n/\n"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n&g a = 1\n", "line 2: the group &g has no end"),
        ("&g a = 1\n&h b = 2 /", "line 1: the group &g has no end"),
        ("&g a = 1 /\n&g b = 2 /", "line 2: the group &g is there twice"),
        ("&g\n a = 'open\n/", "line 2: Fortran cannot read"),
        ("&g a = 1\n b 2\n/", "line 2: Fortran cannot read 'b 2'"),
        ("&g a = 1\n # b = 2\n/", "line 2: Fortran cannot read '# b = 2'"),
        ("Omega:\n  Filename: ocn.$Y-$M\n", "no namelist group.*\n.*add_template_file"),
    ],
)
def test_what_is_no_namelist_is_refused(write, text, cause):
    with pytest.raises(Refusal, match=cause):
        write(text)


@pytest.mark.parametrize("maker", ["wb.Step", "Forward", "Derived"])
@pytest.mark.parametrize("component", ["ocean", "sea"])
def test_files_beside_a_suite_are_found(tmp_path, maker, component):
    source = f"""
        from library import Forward, sea

        class Derived(Forward):
            pass

        task("t", step := {maker}({component}, "a"))
        step.add_template_file("omega.yml", "omega.yml", dt="0000_00:10:00")
        step.add_namelist_file("namelist", "defaults.nml")
        step.add_input_file(target="defaults.nml", package=__package__)
    """
    project = Project(tmp_path, source, "suite/model.py")
    library = "import watchbill as wb\nsea = wb.Component('sea')\nclass Forward(wb.Step): pass"
    project.write("lib/library.py", library)
    paths = [str(tmp_path / "lib"), *project.environment.get("PYTHONPATH", "").split(":")]
    project.environment["PYTHONPATH"] = ":".join(filter(None, paths))
    project.write("suite/omega.yml", "TimeStep: {{ dt }}\nFilename: ocn.$Y\n")
    defaults = project.write("suite/defaults.nml", "&g n = 1 /")
    project.setup()
    home = project.work / component / "a"
    assert (home / "omega.yml").read_text() == "TimeStep: 0000_00:10:00\nFilename: ocn.$Y\n"
    assert (home / "namelist").read_text() == "&g\n    n = 1\n/\n"
    assert (home / "defaults.nml").readlink() == defaults


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"omega.yml"', "is YAML, not a Fortran namelist"),
        ('"omga.yml"', "did you mean 'omega.yml'"),
        ('"a.nml", package="absent"', "the package 'absent'"),
    ],
)
def test_the_wrong_file_of_defaults_is_refused(tmp_path, arguments, message):
    source = f'task("t", s := wb.Step(ocean, "a")); s.add_namelist_file("n", {arguments})'
    project = Project(tmp_path, source)
    project.write("omega.yml", "Omega:\n")
    assert message in project.setup(status=2)
