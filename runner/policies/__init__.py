"""Torch modules and action distributions."""
