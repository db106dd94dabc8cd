"""Tunes the filter, and trains its learned noise model."""
