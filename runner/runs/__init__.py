"""The training loop, and all that it leaves behind."""
