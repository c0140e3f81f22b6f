"""Each way to break a rule, once as a step and once as a piece. The line at fault ends in `# !`."""

import ctypes
import hashlib
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import netCDF4
import numpy as np
import xarray as xr

import watchbill as wb

libc = ctypes.CDLL(None)
options = {"units": "SI"}
wb.register_global_state("wrongdoers.options", lambda: options)

DEEDS = {}  # name: its function, the rule, part of the subject, and what its step declares


def breaks(rule, subject, **resources):
    def add(function):
        DEEDS[function.__name__] = function, rule, subject, resources
        return function

    return add


@breaks("global_state", "os.environ['SEASON']")
def environment_left_changed(home):
    os.environ["SEASON"] = "JJA"  # !


@breaks("global_state", "os.environ['SEASON']")
def environment_changed_and_restored(home):
    os.environ["SEASON"] = "JJA"  # !
    del os.environ["SEASON"]


@breaks("global_state", "os.environ['SEASON']")
def environment_from_c(home):
    libc.setenv(b"SEASON", b"JJA", 1)  # !
    libc.unsetenv(b"SEASON")


@breaks("global_state", "rcParams['savefig.dpi']")
def rc_params_changed_and_restored(home):
    before = plt.rcParams["savefig.dpi"]
    plt.rcParams["savefig.dpi"] = 200  # !
    plt.rcParams["savefig.dpi"] = before


@breaks("global_state", "rcParams['font.size']")
def rc_params_through_a_library(home):
    matplotlib.rc("font", size=20)  # !


@breaks("global_state", "pyplot's figures")
def pyplot_figure(home):
    plt.figure()  # !
    plt.close()


@breaks("global_state", "mpas_tools.io.default_format")
def mpas_tools_format(home):
    import mpas_tools.io

    mpas_tools.io.default_format = "NETCDF4"  # !


@breaks("global_state", "numpy's option 'divide'")
def numpy_errors(home):
    np.seterr(divide="raise")  # !


@breaks("global_state", "xarray's option 'keep_attrs'")
def xarray_options(home):
    xr.set_options(keep_attrs=True)  # !


@breaks("global_state", "warning filters")
def warning_filters(home):
    warnings.simplefilter("ignore")  # !


@breaks("global_state", "umask")
def umask(home):
    os.umask(0o057)  # !


@breaks("global_state", "wrongdoers.options")
def registered_state(home):
    options["units"] = "cgs"  # !


@breaks("working_directory", "")
def directory_changed_and_restored(home):
    before = os.getcwd()
    os.chdir(home.parent)  # !
    os.chdir(before)


@breaks("working_directory", "")
def directory_from_c(home):
    libc.chdir(bytes(home))  # !


@breaks("working_directory", "/a.txt")
def relative_write(home):
    Path("a.txt").write_text("a")  # !
    assert (home / "a.txt").exists()


@breaks("working_directory", "/a.nc")
def relative_write_made_absolute(home):
    xr.Dataset({"a": 1}).to_netcdf("a.nc")  # !


@breaks("working_directory", "/a.txt")
def relative_read(home):
    (home / "a.txt").write_text("a")
    Path("a.txt").read_text()  # !


@breaks("working_directory", "/absent.txt")
def relative_look(home):
    os.path.exists("absent.txt")  # !


@breaks("working_directory", "/a.txt")
def relative_in_a_subprocess(home):
    subprocess.run(["touch", "a.txt"], check=True)  # !


def victim(home):
    """A file outside the work directory that the test has made."""
    return Path(os.environ["VICTIMS"], home.name)


@breaks("stray_write", ".txt")
def write_from_python(home):
    home.with_suffix(".txt").write_text("a")  # !


@breaks("stray_write", ".nc")
def write_from_c(home):
    netCDF4.Dataset(home.with_suffix(".nc"), "w").close()  # !


@breaks("stray_write", ".txt")
def write_from_a_subprocess(home):
    subprocess.run(["sh", "-c", 'touch "$0"', home.with_suffix(".txt")], check=True)  # !


@breaks("stray_write", ".txt")
def write_from_a_thread(home):
    thread = threading.Thread(target=home.with_suffix(".txt").touch)
    thread.start()  # !
    thread.join()


@breaks("stray_write", ".txt")
def write_and_tidy_up(home):
    home.with_suffix(".txt").touch()  # !
    home.with_suffix(".txt").unlink()


@breaks("stray_write", "victims/")
def write_through_a_link(home):
    (home / "link").symlink_to(victim(home))
    (home / "link").write_text("a")  # !


@breaks("stray_write", "victims/")
def rename(home):
    victim(home).rename(home / "taken")  # !


@breaks("stray_write", "victims/")
def remove(home):
    victim(home).unlink()  # !


@breaks("undeclared_read", "maker/made.nc")
def read_from_python(home):
    (home.parent / "maker/made.nc").read_bytes()  # !


@breaks("undeclared_read", "maker/made.nc")
def read_from_c(home):
    netCDF4.Dataset(home.parent / "maker/made.nc").close()  # !


@breaks("undeclared_read", "maker/left.txt")
def read_from_a_subprocess(home):
    wb.here().run(["cat", home.parent / "maker/left.txt"])  # !


@breaks("undeclared_read", "maker/left.txt")
def look_for(home):
    (home.parent / "maker/left.txt").exists()  # !


@breaks("undeclared_read", "c/maker")
def list_a_directory(home):
    os.listdir(home.parent / "maker")  # !


@breaks("logging", "stdout")
def print_from_python(home):
    print("hello")  # !


@breaks("logging", "stderr")
def print_an_error(home):
    sys.stderr.write("hello")  # !


@breaks("logging", "stderr")
def print_from_c(home):
    libc.perror(b"hello")  # !


@breaks("logging", "stdout")
def print_from_a_subprocess(home):
    subprocess.run(["echo", "hello"], check=True)  # !


@breaks("logging", "the root logger")
def root_logger(home):
    logging.info("hello")  # !


@breaks("logging", "the root logger")
def logger_that_propagates(home):
    logging.getLogger("mine").warning("hello")  # !


def spin(_=None):
    block = bytes(2**20)
    while time.thread_time() < 0.35:
        hashlib.sha256(block)


def all_at_once(workers):
    for worker in workers:
        worker.start()  # !
    for worker in workers:
        worker.join()


@breaks("parallelism", "cores")
def many_threads(home):
    all_at_once([threading.Thread(target=spin) for _ in range(4)])


@breaks("parallelism", "cores")
def many_processes(home):
    all_at_once([multiprocessing.get_context("fork").Process(target=spin) for _ in range(4)])


@breaks("memory", "memory", memory=100)
def brief_peak(home):
    np.ones(160 * 2**20, "u1")


@breaks("memory", "memory", memory=100)
def memory_in_a_subprocess(home):
    hold = "import time; block = b'x' * 160 * 2**20; time.sleep(100)"
    subprocess.run([sys.executable, "-c", hold], check=True)


class Maker(wb.Step):
    def setup(self):
        self.add_output_file("made.nc")

    def run(self):
        self.netcdf.write(xr.Dataset({"a": 1}), self.work_path("made.nc"))
        self.work_path("left.txt").write_text("left")


class AsStep(wb.Step):
    def run(self):
        DEEDS[self.name.removeprefix("step_")][0](self.work_path())


class AsPiece(wb.Step):
    def run_with_pool(self, pool):
        pool.submit(DEEDS[self.name.removeprefix("piece_")][0], self.work_path()).result()


component = wb.Component("c")
task = wb.Task(component, "t")
task.add_step(Maker(component, "maker"))
for name, (*_, resources) in DEEDS.items():
    task.add_step(AsStep(component, f"step_{name}", **resources))
    task.add_step(AsPiece(component, f"piece_{name}", workers=1, **resources))
component.add_task(task)
