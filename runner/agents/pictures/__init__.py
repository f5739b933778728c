"""Renders a playing agent as a GIF, as an MP4, or in the terminal."""
