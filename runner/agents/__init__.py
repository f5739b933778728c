"""What you can do with a trained agent: load it, evaluate it, watch it and export it."""
