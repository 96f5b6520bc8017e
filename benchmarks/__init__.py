"""fitline beside its peers. Each module runs alone, as in `python -m benchmarks.serving --help`."""
