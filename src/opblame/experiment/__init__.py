"""Everything that runs a model: a recording, rounds of a comparison, and pieces of a model."""
