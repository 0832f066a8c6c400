"""Runs a command in a child process that is killed between two changes to the file system."""

import os
import signal
import sys

from tests.support import scorer


def run_until_killed(arguments, step_count, *, skip_path=".github"):
    """Send SIGKILL before the command's rename or unlink number `step_count`. Return whether it got that far."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL

    def count_step(event, event_arguments):
        nonlocal step_count
        is_in_competition = event == "os.rename" or "journal" in str(event_arguments[:1])
        if event in ("os.rename", "os.remove") and is_in_competition and skip_path not in str(event_arguments):
            if not step_count:
                os.kill(os.getpid(), signal.SIGKILL)
            step_count -= 1

    try:
        sys.addaudithook(count_step)
        scorer(*arguments, status=None)
    finally:
        os._exit(0)
