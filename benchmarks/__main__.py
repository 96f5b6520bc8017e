"""The headline figures: fitline with default settings, side by side with its peers."""

import os
import platform
from itertools import chain

from benchmarks import batches, fitting, growth, library, reading, serving, waiting
from benchmarks.ratios import print_ratios

given = serving.serving_options(__doc__, repeats=3).parse_args()
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {given.repeats} runs of each")
print_ratios(
    "Beside its peers",
    chain(serving.ratios(given), batches.ratios(given), fitting.ratios(given), library.ratios(given)),
)
reading.report(given)
waiting.report(given)
growth.report_fit_memory(given)
batches.report_memory(given)
