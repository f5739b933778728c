"""Each step in plain torch: the oracle, and the path for any device and module."""
