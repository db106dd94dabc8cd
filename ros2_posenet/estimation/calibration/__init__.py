"""Checks the lens and the IMU against the images while the vehicle flies, and mends them."""
