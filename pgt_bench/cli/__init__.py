"""The command lines. Each command imports its heavy libraries when it runs, so that `--help` is instant.

Python exits with 1 on an uncaught exception, and 1 means a regression. The hook that prevents this is installed here,
before any command's imports, so that it also covers a crash or Ctrl-C during those.
"""

import atexit
import signal
import sys
from types import TracebackType

from pgt_bench.errors import RunStoppedError


def _exit_on_exception(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause: BaseException | None = error
    while cause and not isinstance(cause, KeyboardInterrupt):  # an interrupted import can raise another error
        cause = cause.__context__
    if cause:
        print("Stopped.", file=sys.stderr)
    else:
        sys.__excepthook__(error_type, error, traceback)
    sys.exit(RunStoppedError.exit_status)


sys.excepthook = _exit_on_exception
atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # Ctrl-C during shutdown keeps the exit status
