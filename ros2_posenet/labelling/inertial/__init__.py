"""Calibrates an IMU against the poses from a video, and checks their scale with it."""
