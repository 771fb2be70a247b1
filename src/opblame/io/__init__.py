"""This package opens, unpacks and safely writes files, and limits their size."""
