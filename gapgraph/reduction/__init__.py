"""Making a network smaller: exact compaction, distinctiveness and least squares."""
