"""What the machine has, and which of it a run uses."""
