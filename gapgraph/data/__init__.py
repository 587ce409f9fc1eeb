"""Readers of tables, sparse text and idx files."""
