"""Functions from a network to small frozen records."""
