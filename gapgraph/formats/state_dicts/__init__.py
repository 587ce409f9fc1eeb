"""Named tensors without wiring: from a checkpoint's names and shapes to a chain of layers."""
