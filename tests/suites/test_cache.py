"""Downloads and cached outputs, from a server on the loopback interface."""

import functools
import hashlib
import http.server
import json
import threading

import pytest
from command_line import Project


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path != "/cut_short":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        self.wfile.write(b"a part")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_inputs_are_fetched_once(tmp_path, server):
    checksum = "sha256:" + hashlib.sha256(b"wind").hexdigest()
    source = f"""
        task("t", step := Write(ocean, "a"))
        step.add_input_file(target="my mesh.nc", database="meshes")
        step.add_input_file(url="{server.url}/wind.txt", checksum="{checksum}")
    """
    project = Project(tmp_path, source)
    project.write("served/ocean/meshes/my mesh.nc", "mesh")
    project.write("served/wind.txt", "wind")
    project.write("ocean.cfg", f"[download]\nserver_base_url = {server.url}\ndownload = no\n")
    assert "[download] download is False" in project.setup(status=2)
    project.replace("ocean.cfg", "download = no", "")
    project.run()
    project.run()
    assert project.output("a").read_text() == "a mesh wind"
    assert (len(server.requests), project.ran()) == (2, ["a"])

    project.write("served/ocean/meshes/my mesh.nc", "finer mesh")
    project.write("user.cfg", "[download]\ncheck_size = True\n")
    project.run("-f", "user.cfg")
    assert project.output("a").read_text() == "a finer mesh wind"


@pytest.mark.parametrize(
    ("name", "checksum"), [("cut_short", None), ("absent", None), ("wrong", "md5:" + "0" * 32)]
)
def test_a_bad_download_leaves_no_file(tmp_path, server, name, checksum):
    source = f"""
        task("t", step := Write(ocean, "a"))
        step.add_input_file("sub/file", url="{server.url}/{name}", checksum={checksum!r})
    """
    project = Project(tmp_path, source)
    project.write("served/wrong", "something else")
    assert f"could not fetch {server.url}/{name}" in project.setup(status=2)
    assert not list(project.output("a", "sub").glob("*"))


def test_outputs_are_cached_then_linked_or_fetched(tmp_path, server):
    project = Project(tmp_path, 'task("t", Write(ocean, "mesh"), Write(ocean, "b", ["mesh"]))')
    project.write("ocean.cfg", "[paths]\ndatabase_root = served\n")
    assert "no entry for ocean/mesh/out.txt" in project.setup("--cached", "mesh", status=2)
    project.setup()
    store = ("cache", "-i", "work/ocean/mesh", "-d", "260101")
    assert "has not finished" in project.call(*store, status=2)
    project.run()
    cached = tmp_path / "served/ocean/polaris_cache/mesh/out.260101.txt"
    assert str(cached) in project.call(*store, "--dry_run")
    assert not cached.exists()
    project.call(*store)
    table = json.loads((tmp_path / "ocean_cached_files.json").read_text())
    assert table == {"ocean/mesh/out.txt": "mesh/out.260101.txt"}
    cached.write_text("from the cache")
    assert "already has a different" in project.call(*store, status=2)

    project.ran()
    project.setup("--cached", "mesh")
    assert "cached" in project.call("serial", cwd="work")
    assert (project.ran(), project.output("b").read_text()) == (["b"], "b from the cache")
    assert project.output("mesh").readlink() == cached
    assert project.output("mesh", "out.txt.kept").read_text() == "mesh"

    project.setup("-n", "0c", "--free_running", "_all")
    project.call("parallel", cwd="work")
    assert (project.ran(), cached.read_text()) == (["mesh", "b"], "from the cache")

    project.write("ocean.cfg", f"[download]\nserver_base_url = {server.url}\n")
    project.write("suites/quick.txt", "ocean/t\n  cached: mesh\n")
    project.call(*["suite", "model.py", "-c", "ocean", "-t", "quick", "-w", "far"])
    project.call("parallel", cwd="far")
    assert (tmp_path / "far/ocean/b/out.txt").read_text() == "b from the cache"
    assert server.requests == ["/ocean/polaris_cache/mesh/out.260101.txt"]
