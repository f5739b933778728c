"""The metric sinks: the console, metrics.jsonl, W&B and TensorBoard. Start with logger.py."""
