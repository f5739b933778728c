"""Compares saved runs and sweeps: one HTML page, or the same numbers as CSV or JSON."""
