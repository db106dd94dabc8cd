"""What training writes and the estimator reads: the map, the networks and their card."""
