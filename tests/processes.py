"""Commands in real processes, to be interrupted."""

import signal
import subprocess


def start_command(command):
    """In a process group of its own, which answers Ctrl-C.

    A shell starts its background jobs with SIGINT ignored, and children inherit that. They do not inherit a handler.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
    finally:
        signal.signal(signal.SIGINT, before)
