"""The W&B commands that work outside a run: `upload` and `workspace`."""
