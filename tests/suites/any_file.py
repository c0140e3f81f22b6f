"""What must hold whatever a file contains: it is read, or refused by name."""

import contextlib
import io

import watchbill as wb
from watchbill.setup.discovery import Source
from watchbill.setup.selection import read_suite, settle_caching


def check_config_file(file):
    config = wb.Config()
    try:
        config.add_user_config(str(file))
        options = [key for key in config.entries() if key[1]]
    except wb.Refusal as refusal:
        assert str(file) in refusal.cause
        return
    config.write(io.StringIO())
    for section, option in options:
        with contextlib.suppress(wb.Refusal):
            assert isinstance(config.get(section, option), str)


def check_suite_file(file):
    ocean = wb.Component("ocean")
    task = wb.Task(ocean, "bell")
    task.add_step(wb.Step(ocean, "mesh"))
    ocean.add_task(task)
    try:
        choices = read_suite(str(file), Source([ocean]))
        settle_caching(choices)
    except wb.Refusal as refusal:
        assert str(file) in refusal.cause
    else:
        assert [choice.task for choice in choices] == [task]
