"""Runs the commands on each page. Those that install or fuzz belong to tools/ and .ci/run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter

from harness import ROOT, WATCHBILL
from slurm import unavailable

SHELLS = ("sh", "bash", "console")


def commands(block):
    """Each command, with the output that the page shows for it."""
    if block.startswith("$ "):
        return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", block, flags=re.M)[1:]]
    return [(line, "") for line in block.splitlines()]


def shell(directory, command, prefix=(), status=0):
    """Returns what it printed. `watchbill` and `python` are those under test, for salloc too."""
    (directory / "bin").mkdir(exist_ok=True)
    for name, words in (("watchbill", WATCHBILL), ("python", [sys.executable])):
        program = directory / "bin" / name
        program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        program.chmod(0o755)
    path = f"PATH={directory}/bin:{os.environ['PATH']}"
    words = [*prefix, "env", path, "sh", "-c", command]
    done = subprocess.run(words, cwd=directory, capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def steady(output):
    """Its lines, without the times, sizes and places that differ from one run to the next."""
    for varying in (
        r"\d+:\d\d:\d\d",
        r"[\d.]+ ?(ms|µs|s|core-seconds|[MGT]iB|cores?|workers?)\b",
        r"\d+%",
        r"(?<= on )(?!\d+ nodes?\b)[\w.-]+(, node\d)*",
    ):
        output = re.sub(varying, "_", output)
    return re.sub(r", \d+ GPUs?", "", output).splitlines()


def save_tutorial_files(blocks, directory):
    for code in blocks("docs/tutorial.md", "python"):
        (directory / code.split()[1]).write_text(code)


def test_every_command_and_option_that_a_page_names_exists(blocks, tmp_path):
    named = {}
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        lines = [line for block in blocks(page, *SHELLS) for line, _ in commands(block)]
        for line in lines + re.findall(r"`(watchbill [^`]*)`", page.read_text()):
            for name, rest in re.findall(r"(?:^| )watchbill ([a-z]+)(?= |$)([^#]*)", line):
                named.setdefault(name, set()).update(re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest))
    assert {"run", "check", "plan", "status", "report"} <= named.keys()
    for name, options in named.items():
        assert options <= set(
            re.findall(r"--?[a-z][\w-]*", shell(tmp_path, f"watchbill {name} -h"))
        )


def test_the_first_run_on_this_machine_and_then_seeing_it(blocks, tmp_path):
    (tmp_path / "analysis.py").write_text(blocks("README.md", "python")[0].replace("64", "2"))
    here, pretend, _ = (line for line, _ in commands(blocks("docs/running.md", *SHELLS)[0]))
    assert "PASS: 1 of 1" in shell(tmp_path, here)
    shutil.rmtree(tmp_path / "work")
    assert "on 3 nodes" in shell(tmp_path, pretend)
    for synopsis in blocks("docs/seeing-a-run.md", *SHELLS):
        values = {"SUITE": "custom", "DIR": "work", "FILE": "out", "html|perfetto|junit": "html"}
        command = re.sub(r"[\[\]]", "", synopsis)
        for name, value in values.items():
            command = command.replace(name, value)
        shell(tmp_path, command)
    assert "ocean/means" in (tmp_path / "out").read_text()


def test_the_readme_under_salloc(blocks, slurm):
    (slurm.directory / "means.py").write_text(blocks("README.md", "python")[0])
    ((command, _),) = commands(blocks("README.md", "console")[0])
    assert "PASS: 1 of 1" in shell(slurm.directory, command, slurm.on("login", []))
    assert (slurm.directory / "work/ocean/means/annual.txt").read_text() == "3.25\n"


def test_the_tutorial_prints_what_it_shows(blocks, tmp_path):
    """Steps that run side by side may print in either order. `...` stands for lines left out."""
    save_tutorial_files(blocks, tmp_path)
    for block in blocks("docs/tutorial.md", "console"):
        for command, shown in commands(block):
            printed = shell(tmp_path, command, status=int("\nFAILED " in shown))
            printed = Counter(steady(printed.replace(str(tmp_path), "/home/me/tutorial")))
            shown = Counter(steady(shown))
            if shown.pop("...", 0):
                assert not shown - printed, f"{command} printed {list(printed)}"
            else:
                assert shown == printed, command
    assert (tmp_path / "work/ocean/plot/sst.png").stat().st_size > 0
    assert (tmp_path / "work/case_outputs/ocean_plot.log").exists()
    means = "ocean/means_2002/means.txt"
    assert (tmp_path / "two_nodes" / means).read_text() == (tmp_path / "work" / means).read_text()

    shell(tmp_path, "sed -i s/radians/deg2rad/ sst.py")
    assert shell(tmp_path, "watchbill run analysis.py -w two_nodes").count(" rerun ") == 4


def test_the_tutorial_under_salloc(blocks, slurm):
    save_tutorial_files(blocks, slurm.directory)
    (make_data, _), (_, means) = commands(blocks("docs/tutorial.md", "console")[0])
    shell(slurm.directory, make_data)
    (block,) = blocks("docs/tutorial.md", "sh")
    steps, loop = (
        shell(slurm.directory, line, slurm.on("login", [])) for line, _ in commands(block)
    )
    assert "3 steps on 2 nodes" in steps and "PASS: 3 of 3" in steps
    assert means in loop


def test_the_walk_through_the_diffusion_example(blocks, tmp_path):
    if not shutil.which("mpicc"):
        unavailable("the diffusion example needs an MPI C compiler")
    shutil.copytree(ROOT / "examples/diffusion", tmp_path / "examples/diffusion")
    (tmp_path / "mine.cfg").write_text(f"[paths]\ndatabase_root = {tmp_path}/databases\n")
    for block in blocks("docs/suites.md", "console"):
        for command, shown in commands(block):
            if "sbatch" in command:  # the script is submitted in tests/suites/test_jobs.py
                command = command.replace("sbatch", "sh -n")
            printed = shell(tmp_path, command)
            assert shown.replace("/home/me", str(tmp_path)) in printed
    assert (tmp_path / "quick/diffusion/init/model").is_symlink()
