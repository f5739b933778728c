import runner


def stop_early(record, policy):  # a line of metrics.jsonl, and the live module
    return record.get("episode_return", 0) > 800


runner.train("env=breakout", callback=stop_early)
