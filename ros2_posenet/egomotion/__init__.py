"""Runs the learned ego-motion baselines, SfMLearner and GeoNet."""
