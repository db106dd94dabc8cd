"""Measurements against the project's targets. docs/benchmarks.md has the results."""
