"""Estimates the lens, the delay, the mount and the units in flight."""
