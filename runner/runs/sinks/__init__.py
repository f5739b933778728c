"""Where a run's progress goes."""
