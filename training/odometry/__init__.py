"""Trains the learned odometry of Teixeira et al. (IEEE Access, 2020)."""
