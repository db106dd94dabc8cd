"""Fuses the poses from images with the IMU."""
