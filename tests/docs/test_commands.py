"""Runs the commands on each page. Those that install or fuzz belong to tools/ and .ci/run."""

import os
import re
import shlex
import shutil
import subprocess

from harness import ROOT, WATCHBILL
from slurm import unavailable

SHELLS = ("sh", "bash", "console")


def commands(block):
    """Each command, with the output that the page shows for it."""
    if block.startswith("$ "):
        return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", block, flags=re.M)[1:]]
    return [(line, "") for line in block.splitlines()]


def shell(directory, command, prefix=()):
    """Returns what it printed. `watchbill` is the one under test, for salloc too."""
    program = directory / "bin/watchbill"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.join(WATCHBILL)} "$@"\n')
    program.chmod(0o755)
    path = f"PATH={program.parent}:{os.environ['PATH']}"
    words = [*prefix, "env", path, "sh", "-c", command]
    done = subprocess.run(words, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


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
