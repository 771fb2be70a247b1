"""Makes a capture of other tools' files."""
