"""Images, IMU samples, and the files that describe the sensors."""
