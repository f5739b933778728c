"""Speed and memory, measured beside the machine's own peak."""
