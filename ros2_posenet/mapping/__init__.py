"""Points of the scene: tracks, patches and bundle adjustment."""
