"""The pose of a subsea valve from a camera and an IMU."""
