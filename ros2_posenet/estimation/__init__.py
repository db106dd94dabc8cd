"""The estimator, which joins localisation, self-calibration and fusion."""
