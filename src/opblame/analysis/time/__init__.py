"""Says where a run's time goes."""
