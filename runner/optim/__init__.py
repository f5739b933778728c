"""Flat parameters, the optimiser and schedules."""
