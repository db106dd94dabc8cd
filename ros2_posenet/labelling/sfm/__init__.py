"""Structure from motion: poses, points and the lens from images alone."""
