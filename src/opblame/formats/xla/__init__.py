"""What XLA dumps: HLO text and its buffer assignment."""
