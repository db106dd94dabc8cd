"""Dives with doubtful inputs: python -m benchmarks.faults"""
