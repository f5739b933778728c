"""A reference replay buffer that keeps a plain list of transitions for each env."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Transition:
    observation: np.ndarray
    action: int
    reward: float
    next_observation: np.ndarray
    terminated: bool
    truncated: bool
    next_mask: np.ndarray


class ListReplay:
    """Each action is its transition's serial number, which identifies a sample."""

    def __init__(self, envs, gamma, n_step, goals):
        self.histories = [[] for _ in range(envs)]
        self.gamma, self.n_step, self.goals = gamma, n_step, goals

    def add(self, transition):
        self.histories[transition.action % len(self.histories)].append(transition)

    def rest_of_episode(self, serial):
        time, env = divmod(serial, len(self.histories))
        rest = []
        for transition in self.histories[env][time:]:
            rest.append(transition)
            if transition.terminated or transition.truncated:
                break
        return rest

    def later_goals(self, serial):
        return [t.next_observation[self.goals.achieved] for t in self.rest_of_episode(serial)]

    def reaches(self, observation, goal):
        return np.linalg.norm(observation[self.goals.achieved] - goal) <= self.goals.tolerance

    def expected(self, serial, goal=None):
        """Returns the observation, return, discount, next observation and next mask."""
        window, goals = self.rest_of_episode(serial)[: self.n_step], self.goals
        total, discount = 0.0, 1.0
        for last in window:
            reward, terminated = last.reward, last.terminated
            if goal is not None:
                after = last.next_observation
                hit = self.reaches(after, goal)
                reward = goals.hit_reward if hit else goals.miss_reward
                if goals.terminates:
                    by_old_goal = self.reaches(after, after[goals.desired])
                    terminated = hit or (terminated and not by_old_goal)
            total += discount * reward
            discount *= self.gamma
            if terminated:
                discount = 0.0
                break
        before, after = window[0].observation.copy(), last.next_observation.copy()
        if goal is not None:
            before[goals.desired] = after[goals.desired] = goal
        return before, total, discount, after, last.next_mask
