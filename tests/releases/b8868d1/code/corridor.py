# corridor.py
import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """Walk right to the end."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=5):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action else -1))
        seen = np.array([self.place / self.length], np.float32)
        return seen, -1.0, self.place == self.length, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=100)
