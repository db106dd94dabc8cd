"""Poses, cameras and multi-view geometry."""
