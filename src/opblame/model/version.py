"""Names the release of opblame, which every capture and export states."""

VERSION = "0.1.0"
