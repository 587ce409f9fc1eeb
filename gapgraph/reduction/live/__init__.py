"""Reduction of a live PyTorch model. Importing any module here imports PyTorch."""
