"""The benchmark: WorkQueue beside its peers. Start with `python -m bench --help`."""
