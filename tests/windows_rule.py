"""Holds the tests to Windows' rule: an open file cannot be deleted or renamed, nor its folder.

It sees Python's own calls, in this process, against the files of this process and its children.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

#: For each audit event: where its paths and their folder descriptors are among its arguments.
WATCHED = {"os.remove": [(0, 1)], "os.rename": [(0, 2), (1, 3)]}


def impose():
    if Path("/proc/self/fd").is_dir():
        sys.addaudithook(_watch)


def _watch(event, arguments):
    for name, descriptor in WATCHED.get(event, ()):
        within = arguments[descriptor]
        base = "" if within in (None, -1) else os.readlink(f"/proc/self/fd/{within}")
        path = os.path.abspath(os.path.join(base, os.fsdecode(arguments[name])))
        if os.path.exists(path) and any(f"{held}/".startswith(f"{path}/") for held in _held()):
            raise PermissionError(13, "The file is being used by another process", path)


def _held():
    processes = ["self"]
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/children") as children:
            processes += children.read().split()
    for process in processes:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with suppress(OSError):
                    path = os.readlink(f"/proc/{process}/fd/{descriptor}")
                    if os.path.isfile(path):
                        yield path
