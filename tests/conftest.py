import pytest

from harness import Suite
from slurm import slurm, slurm_cluster  # noqa: F401


@pytest.fixture
def make_suite(tmp_path):
    """Makes a `harness.Suite`, and ends whatever a failed test leaves running."""
    made = []

    def make(source=None, directory=None, **keywords):
        made.append(Suite(directory or tmp_path, source, **keywords))
        return made[-1]

    yield make
    for suite in made:
        suite.clean_up()
