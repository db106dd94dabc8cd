"""Every threshold of the estimator and of mapping. A model stores those that it was made with."""
