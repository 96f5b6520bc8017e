"""Functions for workers to run. They import nothing heavy."""

import os
import re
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
