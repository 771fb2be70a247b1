"""What Glow dumps: graphs, low-level IR, the compilation log and the trace."""
