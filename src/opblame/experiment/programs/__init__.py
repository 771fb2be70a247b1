"""Records a user's own program: runs it with the hook, and then makes a capture of each workload."""
