"""What every training shares: the loop, its processes, resuming and export."""
