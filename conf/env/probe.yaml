name: probe
num_envs: 64
solved_at: null
length: 1  # steps in an episode
actions: 2  # choices in the action's first part; each further part has one more
parts: 1  # of the action
continuous: 0  # 1: a cue names a point from -2 to 6, and a miss by 1 costs a quarter
banned: 0  # choices of each part that are masked, at random; `episode_illegal` counts those taken
memory: 0  # 1: only the first step shows the cues
pixels: 0  # above 0: the observation is a picture of this side
truncate: 0  # 1: the episode is cut off, and does not terminate
clock: 1  # 0: the observation hides the step
step_reward: 0.0  # paid at every step
prize: 1.0  # paid at the last step, for following the cues
