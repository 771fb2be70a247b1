"""What a tool implements, and what it is given."""
