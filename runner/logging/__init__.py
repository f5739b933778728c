"""Where metrics go: the console, metrics.jsonl, W&B, TensorBoard and the learning curve."""
