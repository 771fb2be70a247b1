"""Questions about a capture, answered without any I/O."""
