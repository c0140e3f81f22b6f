import pickle
import shutil

import f90nml
import pytest
from command_line import Project

import watchbill as wb
from watchbill.config.stored import StoredConfig
from watchbill.setup.lone_step import set_up_lone_step


def test_options_are_layered_in_the_documented_order(tmp_path):
    project = Project(tmp_path, 'task("t", Write(ocean, "a")).config.add_from_file("task.cfg")')
    files = ["machines/m.cfg", "suites/s.cfg", "ocean.cfg", "task.cfg", "user.cfg"]
    for level, file in enumerate(files):
        options = "".join(f"# on {n}\nx{n} = {level}\n" for n in range(level, 5))
        project.write(file, f"[o]\n{options}")
    project.write("suites/s.txt", "ocean/t")
    project.call(
        *["suite", "model.py", "-c", "ocean", "-t", "s", "-m", "m", "-f", "user.cfg", "-w", "work"]
    )
    written = project.output("a", "t.cfg").read_text()
    for level, file in enumerate(files):
        assert f"# on {level}\n# source: {tmp_path / file}\nx{level} = {level}\n" in written


def test_a_shared_step_has_one_directory_and_runs_once(tmp_path):
    source = """
        config = wb.Config(filepath="ocean/mesh/mesh.cfg")
        for name in ("one", "two"):
            mesh = ocean.get_or_create_shared_step(Write, "mesh", config, name="mesh")
            made = task(name)
            made.add_step(mesh, symlink="base_mesh")
            made.add_step(Write(ocean, f"use_{name}", ["mesh"], indir=name))
    """
    project = Project(tmp_path, source)
    project.setup()
    project.call("serial", cwd="work")
    assert project.ran() == ["mesh", "use_one", "use_two"]
    assert project.output("two/base_mesh").read_text() == "mesh"
    for file in ("custom.pickle", "ocean.cfg", "ocean/one/task.pickle", "ocean/mesh/mesh.cfg"):
        assert (project.work / file).is_file()


def test_a_pickle_is_the_same_size_in_any_suite(tmp_path):
    source = """
        whole = task("t")
        for number in range(int(os.environ["STEPS"])):
            step = Write(ocean, f"s{number}")
            step.task = whole
            if number:
                step.add_dependency(whole.steps[f"s{number - 1}"])
            whole.add_step(step)
    """
    sizes = []
    for name, count in (("few", 10), ("lot", 2000)):
        project = Project(tmp_path / name, source)
        project.environment["STEPS"] = str(count)
        project.setup()
        sizes.append(project.output("s5", "step.pickle").stat().st_size)
    assert sizes[0] == sizes[1]
    assert project.output("s1999", "step.pickle").stat().st_size < sizes[0] + 100


def test_edits_to_config_files_outlive_set_up(tmp_path):
    project = Project(tmp_path, 'task("t", Write(ocean, "a"))')
    project.write("user.cfg", "[o]\nmine = 1\ntheirs = 1\nall = 1\n")
    project.setup("-f", "user.cfg")
    path = project.output("t", "t.cfg")
    project.replace(path, "mine = 1", "mine = 2")
    path.write_text(path.read_text() + "[new]\nadded = 3\n")
    project.replace("work/ocean.cfg", "all = 1", "all = 5")
    for theirs in "78":
        project.write("user.cfg", f"[o]\nmine = 1\ntheirs = {theirs}\nall = 1\n")
        project.setup("-f", "user.cfg")
        config = StoredConfig(str(path))
        assert dict(config["o"]) == {"mine": "2", "theirs": theirs, "all": "5"}
        assert config.get("new", "added") == "3"
    project.replace("user.cfg", "mine = 1", "mine = 4")
    assert "replaces your edit" in project.setup("-f", "user.cfg")
    assert StoredConfig(str(path)).get("o", "mine") == "4"


def test_set_up_deletes_nothing_unless_asked(tmp_path):
    project = Project(tmp_path, 'task("t", Write(ocean, "a"))')
    own = project.write("work/ocean.cfg", "[mine]\n")
    assert "would write over" in project.setup(status=2)
    own.unlink()
    project.run()
    project.setup()
    assert project.output("a").exists()
    project.setup("--clean_tasks")
    assert not project.output("a").exists()


def test_inputs_are_linked_copied_and_generated(tmp_path):
    source = """
        task("t", step := wb.Step(ocean, "a"))
        step.add_input_file(target=Path("data.txt").resolve())
        step.add_input_file("sub/copy.txt", target="data.txt", package=__name__, copy=True)
        step.add_template_file("streams.xml", "streams.j2", package=__name__, mesh="QU240")
        step.add_namelist_file("namelist", "defaults.nml", __name__, {"CONFIG_DT": "00:05:00"})
        step.add_namelist_file("namelist", options={"io": {"write": True}})
    """
    project = Project(tmp_path, source)
    data = project.write("data.txt", "data")
    project.write("streams.j2", "{{ mesh }} {{ step.name }} {{ config.get('io', 'engine') }}\n")
    project.write(
        "defaults.nml", "&time\n config_dt = '1' ! step\n n = 3\n/\n&io\n write = .false.\n/"
    )
    project.setup()
    assert project.output("a", "data.txt").readlink() == data
    assert not project.output("a", "sub/copy.txt").is_symlink()
    streams = project.output("a", "streams.xml")
    assert streams.read_text() == "QU240 a netcdf4\n"
    namelist = f90nml.read(project.output("a", "namelist")).todict()
    assert namelist == {"time": {"config_dt": "00:05:00", "n": 3}, "io": {"write": True}}

    streams.write_text("edited")
    project.setup()
    assert streams.read_text() == "edited"
    project.write("streams.j2", "new")
    assert "streams.xml.kept" in project.setup()
    assert (streams.read_text(), project.output("a", "streams.xml.kept").read_text()) == (
        "new",
        "edited",
    )
    project.replace("model.py", "CONFIG_DT", "config_td")
    assert "did you mean 'config_dt'" in project.setup(status=2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('task("t", Write(ocean, "a", memory="lots"))', "'ocean/a', memory: 'lots' is not a size"),
        ('task("t", Write(ocean, "a", core=2))', "did you mean 'cores'"),
        ('task("t", Write(ocean, "a", cores=1.5))', "whole number"),
        ('task("t", Write(ocean, "a", workers=2))', "has no run_with_pool"),
        ('task("t", Write(ocean, "a", subdir="../../x"))', "no place inside the work directory"),
        ('task("t", Write(ocean, "a")); task("u", Write(ocean, "a"))', "two different steps"),
        ('task("t", a := Write(ocean, "a")); a.file = open(__file__, "rb")', "cannot be saved"),
        (
            'task("t", a := Write(ocean, "a")); a.add_dependency(Write(ocean, "b"))',
            "no chosen task",
        ),
    ],
)
def test_a_bad_step_is_refused_by_name(tmp_path, source, message):
    assert message in Project(tmp_path, source).setup(status=2)


def test_a_copied_work_directory_never_writes_to_the_original(tmp_path):
    project = Project(tmp_path, 'task("t", Write(ocean, "a"))')
    project.setup()
    shutil.copytree(project.work, tmp_path / "copy", symlinks=True)
    assert "was set up as" in project.call("parallel", cwd="copy", status=2)
    project.call("run", "model.py", "-w", "copy")
    assert (tmp_path / "copy/ocean/a/out.txt").exists()
    assert not project.output("a").exists()


def test_a_lone_step_is_set_up_as_a_copy(tmp_path):
    component = wb.Component("c")
    component.config.set("o", "x", "1")
    step = wb.Step(component, "a", memory="48 GB")
    step.add_output_file("out")
    set_up_lone_step(step, str(tmp_path))
    assert (step.outputs, step.work_dir, component.steps) == (["out"], "", {})
    loaded = pickle.loads((tmp_path / "c/a/step.pickle").read_bytes())
    assert loaded.outputs == [str(tmp_path / "c/a/out")]
    assert loaded.config.getint("o", "x") == 1
