"""Diagrams, plots and the HTML report."""
