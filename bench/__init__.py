"""Benchmarks of anymeans against its peers. Run ``python -m bench --help``."""
