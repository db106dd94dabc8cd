"""From images and IMU samples to poses. Knows neither ROS nor the wall clock."""
