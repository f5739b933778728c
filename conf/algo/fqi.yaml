_target_: runner.algos.fqi.FQI

horizon: 256  # The number of steps that each env takes in one rollout. An update learns from that
  # rollout alone.
gamma: 0.99
iterations: 100  # The number of Bellman backups that one update fits.
