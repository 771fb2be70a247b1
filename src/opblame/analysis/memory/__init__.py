"""Works out which buffers are live when."""
