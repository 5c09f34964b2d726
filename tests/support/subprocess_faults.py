"""Runs a job in a fork, with SIGKILL or a full disk injected at a chosen write. A fork repeats no imports."""

import ctypes
import gc
import multiprocessing
import os
import re
import resource
import signal
import sys
import threading
import traceback
from itertools import count
from pathlib import Path

from pgt_bench.errors import PgtBenchError
from pgt_bench.runs.log import AppendOnlyLog

KILLED_STATUS = -signal.SIGKILL


def run_in_fork(job, *setup_functions):
    """Return the exit status that the command line would have, and the job's result or the error's message."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_child():
        gc.freeze()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # the parent's OpenMP threads do not exist here
        try:
            for set_up in setup_functions:
                set_up()
            result = job()
            while sys.getprofile():  # a pending SIGKILL must fire before the process exits
                pass
            sender.send((0, result))
        except PgtBenchError as error:
            sender.send((error.exit_status, str(error)))
        except BaseException:
            sender.send((1, traceback.format_exc()))
        os._exit(0)

    process = context.Process(target=run_child)
    process.start()
    sender.close()
    try:
        assert receiver.poll(600), "the job hangs"
        return receiver.recv()
    except EOFError:
        process.join()
        return process.exitcode, None
    finally:
        process.kill()
        process.join()


def watch_writes(directory, callback):
    """Call `callback(name)` before each change to a file in `directory`, with its relative path."""

    def report_change(path):
        if isinstance(path, str | Path) and threading.current_thread() is threading.main_thread():
            name = os.path.relpath(path, directory)
            if Path(path).is_absolute() and not name.startswith(".."):
                callback(name)

    def audit(event, arguments):
        if event in ("os.rename", "os.remove", "os.symlink"):
            report_change(arguments[event != "os.remove"])
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            report_change(arguments[0])

    add = AppendOnlyLog.add
    AppendOnlyLog.add = lambda journal, value: report_change(journal._file.name) or add(journal, value)
    sys.addaudithook(audit)


def list_file_changes(job, directory):
    """Run the job without faults, and return the names of the files that it changes, in order."""
    names = []
    status, result = run_in_fork(lambda: (job(), names)[1], lambda: watch_writes(directory, names.append))
    assert status == 0, result
    return result


def inject_sigkill(directory, change_index, call_count):
    """Send SIGKILL `call_count` function calls after change `change_index` starts, so some kills are inside a write."""
    changes, remaining_calls = count(), count(call_count, -1)

    def profile(_frame, event, _argument):
        if event in ("call", "c_call") and next(remaining_calls) <= 0:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: watch_writes(directory, lambda _: next(changes) == change_index and sys.setprofile(profile))


def sample_kill_points(names, get_phase, random, point_count=20):
    """Return seeded (change_index, call_count) pairs, cycling through the phases."""
    phases = {}
    for change_index, name in enumerate(names):
        phases.setdefault(get_phase(name), []).append(change_index)
    phase_changes = list(phases.values())
    return [
        (random.choice(phase_changes[index % len(phase_changes)]), int(300 ** random.random()))
        for index in range(point_count)
    ]


def inject_full_disk(directory, name):
    """From the first change to that file on, the system writes no file beyond its tenth byte."""
    return lambda: watch_writes(
        directory, lambda changed_name: changed_name == name and resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
    )


def drop_capabilities():
    """Root writes to a read-only directory, unless it drops its capabilities."""
    if os.geteuid() == 0:
        header = (ctypes.c_uint32 * 2)(0x20080522, 0)  # Linux's version 3, and this process
        assert ctypes.CDLL(None).capset(header, (ctypes.c_uint32 * 6)()) == 0


def read_without_timestamps(path):
    """Mask `finished_at`, the only value in which two runs of one command may differ."""
    return re.sub(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", b"TIMESTAMP", path.read_bytes())


def read_files(directory, excluded_names=()):
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file())
    named = ((path.relative_to(directory).as_posix(), path) for path in paths)
    excluded = (".lock", *excluded_names)
    return {name: read_without_timestamps(path) for name, path in named if not any(part in name for part in excluded)}
