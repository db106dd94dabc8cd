"""The pose of the valve from an image, without the IMU."""
