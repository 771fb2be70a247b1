"""Which buffers are live when."""
