"""Pages, overlays and videos for people to look at."""
