"""Other tools' networks, in and out."""
