"""The files of a run: its folder, its checkpoints and its provenance."""
