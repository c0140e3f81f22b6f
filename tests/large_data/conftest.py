import contextlib

import pytest


@pytest.fixture(scope="module", autouse=True)
def spill_outside_the_checkout(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("pools")):
        yield
