"""What goes to Weights & Biases outside a run: saved folders, and a workspace."""
