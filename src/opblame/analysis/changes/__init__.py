"""What changed between two sides. `logs` and `captures` pair things up, `noise` judges, `table` answers."""
