name: probe
num_envs: 64
solved_at: null
length: 1  # The number of steps in an episode.
actions: 2  # The number of choices in the action's first part. Each later part has one more choice.
parts: 1  # The number of parts (dimensions) of the action.
continuous: 0  # With 1, actions are continuous and each cue stands for a point from -2 to 6.
  # Missing it by 1 costs a quarter of that part's share of `env.prize`.
banned: 0  # The number of choices in each part that are masked, at random. `episode_illegal` counts
  # the masked choices that were taken.
memory: 0  # With 1, only the first step shows the cues.
pixels: 0  # If this is above 0, the observation is a square image with this side length.
truncate: 0  # With 1, an episode ends by truncation instead of termination.
clock: 1  # With 0, the observation does not show how much of the episode has passed.
step_reward: 0.0  # The reward for every step.
prize: 1.0  # The extra reward in the last step, if its action matches the observed cues.
