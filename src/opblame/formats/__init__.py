"""Other tools' text and bytes, to and from the model."""
