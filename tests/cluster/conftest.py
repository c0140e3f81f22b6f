import os
import shutil
import subprocess
from pathlib import Path

import pytest

from slurm import unavailable


@pytest.fixture(scope="session")
def built_allreduce(tmp_path_factory):
    compiler = shutil.which("mpicc")
    if not compiler or not shutil.which("mpiexec"):
        unavailable("needs Open MPI's mpicc and mpiexec")
    program = tmp_path_factory.mktemp("mpi") / "allreduce"
    # The compiler that came with this MPI, rather than an environment's own.
    path = os.pathsep.join([os.path.dirname(compiler), os.environ["PATH"]])
    source = Path(__file__).with_name("allreduce.c")
    subprocess.run([compiler, source, "-o", program], check=True, env={**os.environ, "PATH": path})
    return program


@pytest.fixture
def allreduce(slurm, built_allreduce):
    """The program, where every node sees it."""
    return shutil.copy(built_allreduce, slurm.directory)


@pytest.fixture
def slurm_suite(slurm, make_suite):
    """Makes a suite whose every run has an allocation of its own."""

    def make(source, batch=False, config=None, **allocation):
        prefix = (slurm.in_sbatch if batch else slurm.in_salloc)([], **allocation)
        return make_suite(source, slurm.directory, config=config, prefix=prefix)

    return make
