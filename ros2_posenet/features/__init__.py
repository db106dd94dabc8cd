"""Corners, and following them from image to image."""
