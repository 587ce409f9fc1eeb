"""The network itself: its columns, encoding, edits, builders and file."""
