"""Poses, cameras, images, the rig file and errors."""
