"""What the compiler did, stage by stage."""
