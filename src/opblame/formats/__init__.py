"""This package reads and writes the formats that several tools share."""
