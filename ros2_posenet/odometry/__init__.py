"""Runs the learned odometry of Teixeira et al.: two ego-motion networks and their fusion."""
