"""Bags, motion-capture sources and the labelled set."""
