"""Says what the compiler did, stage by stage."""
