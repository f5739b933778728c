"""Turns overrides and YAML files into frozen dataclasses. Start reading at compose.py."""
