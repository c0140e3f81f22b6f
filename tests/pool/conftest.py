import pytest
from pool.hosts import Host

from harness import Suite


class Hosts:
    """Pools that tests share, because starting one takes longer than most tests do."""

    def __init__(self, tmp_path_factory):
        self._directories = tmp_path_factory
        self.idle = {}

    def take(self, key):
        if key in self.idle:
            return self.idle.pop(key)
        suite = Suite(self._directories.mktemp("host"), config=f"[pool]\nengine = {key[1]}")
        try:
            return Host(suite, *key)
        except BaseException:
            suite.clean_up()
            raise

    def keep(self, key, host):
        self.idle[key] = host


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    hosts = Hosts(tmp_path_factory)
    yield hosts
    for host in hosts.idle.values():
        host.close()
