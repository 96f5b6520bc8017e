"""Functions for workers to run. They import nothing heavy."""

import os
import re
import threading
import time


def pid(report=None):
    return os.getpid()


def sleep(report):
    report(os.getpid())
    time.sleep(600)


def hold_the_interpreter(report):
    report(os.getpid())
    re.fullmatch(r"(a+)+b", "a" * 100)


def throw(error):
    raise error


def place(cells, kind, budget):
    """Where a task runs that turns out to have so many cells."""
    budget.claim(cells, kind)
    return os.getpid(), threading.current_thread() is threading.main_thread()


def until_exists(path, budget):
    path.with_suffix(f".{os.getpid()}").touch()
    while not path.exists():
        time.sleep(0.01)
