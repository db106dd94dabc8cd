"""Plumbing that knows nothing of valves: errors, settings, files and threads."""
