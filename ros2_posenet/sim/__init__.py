"""A simulated tank, vehicle and sensors."""
