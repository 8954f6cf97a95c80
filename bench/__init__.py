"""The benchmark race: WorkQueue beside its peers. Start with `python -m bench.race --help`."""
