"""Plays a MinAtar game of ours beside the original package's, with the same random numbers."""

from collections import Counter

import gymnasium
import numpy as np

import runner
from runner.envs.native import EnvConfig
from runner.extension import native

IDS = {
    "asterix": "Asterix",
    "breakout": "Breakout",
    "freeway": "Freeway",
    "seaquest": "Seaquest",
    "space_invaders": "SpaceInvaders",
}


def env_stream(seed):
    """Yields the 32-bit words that native env 0 draws, by Philox4x32-10."""
    word = 2**32 - 1
    for start in range(0, word, 4096):
        c0, (c1, c2, c3) = np.arange(start, start + 4096, dtype="u8"), np.zeros((3, 4096), "u8")
        for i in range(10):
            k0, k1 = (seed + i * 0x9E3779B9) & word, (i * 0xBB67AE85) & word
            a, b = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
            c0, c1, c2, c3 = b >> 32 ^ c1 ^ k0, b & word, a >> 32 ^ c3 ^ k1, a & word
        yield from c0.tolist()


class SameDraws:
    """Replaces the original's `RandomState`. The original still sets every probability itself."""

    def __init__(self, seed):
        self.words = env_stream(seed)

    def rand(self, size=None):
        if size:
            return np.array([self.rand() for _ in range(size)])
        return (next(self.words) >> 8) / 2**24

    def randint(self, low, high=None, size=None):
        if size:
            return np.array([self.randint(low, high) for _ in range(size)])
        low, high = (0, low) if high is None else (low, high)
        return low + (next(self.words) * (high - low) >> 32)


def original(game, seed, sticky=None, ramp=None, all_actions=0):
    """Whatever is not given keeps the original's own default."""
    from minatar.gym import register_envs

    if (env_id := f"MinAtar/{IDS[game]}-v{1 - all_actions}") not in gymnasium.registry:
        register_envs()
    given = {"sticky_action_prob": sticky, "difficulty_ramping": ramp}
    env = gymnasium.make(
        gymnasium.spec(env_id), **{k: v for k, v in given.items() if v is not None}
    ).unwrapped
    env.game.random = env.game.env.random = SameDraws(seed)
    return env


def compare(game, seed, actions, **parameters):
    """Checks every frame, reward and termination. Returns totals of what happened."""
    ours = runner.make_vec(f"minatar_{game}", 1, seed=seed, max_steps=10**9, **parameters)
    theirs, totals = original(game, seed, **parameters), Counter()
    assert ours.single_action_space == theirs.action_space
    assert np.array_equal(ours.reset()[0][0], theirs.reset()[0])
    for step, action in enumerate(actions):
        (frame,), (reward,), (ended,), _, info = ours.step([action])
        expected, *outcome, _, _ = theirs.step(action)
        assert [reward, ended] == outcome, step
        if ended:
            assert np.array_equal(info["final_obs"][0], expected), step
            expected = theirs.reset()[0]
            totals |= Counter(ours.take_metrics())  # keeps the largest
        assert frame.tobytes() == expected.tobytes(), (step, np.argwhere(frame != expected))
        totals["largest_reward"] = max(totals["largest_reward"], reward)
        totals.update(episodes=int(ended), reward=int(reward))
    return totals


def lucky_actions(game, seed, player, steps, dodges=None, **parameters):
    """Returns the actions of one episode, in which a player takes back its deaths if it can.

    It then tries random `dodges`. After `steps` steps it plays those until it dies.
    """
    config = EnvConfig(f"minatar_{game}", 1, {"max_steps": 10**9, **parameters})
    envs, random = config.make(1, seed, 0, native.Pool(1)), np.random.default_rng(seed)
    space, choices = config.gymnasium_spaces()
    frame, final = np.zeros((2, 1, np.prod(space.shape)), np.uint8)
    reward, (ended, truncated) = np.zeros(1, np.float32), np.zeros((2, 1), bool)
    state, history, furthest, deaths, random_until = envs.state()["states"], [], 0, 0, 0
    dodges = dodges or range(choices.n)
    envs.observe(frame)
    while True:
        now = len(history)
        wander = now < random_until or now >= steps
        dodge = dodges[random.integers(len(dodges))]
        action = dodge if wander else player(frame.reshape(space.shape), now)
        history.append((int(action), state.copy()))
        envs.step(np.array([[action]]), frame, reward, ended, truncated, final)
        if not ended[0]:
            continue
        if now >= steps or deaths > 300:
            return [action for action, _ in history]
        furthest, deaths = max(furthest, now), 0 if now > furthest else deaths + 1
        back = max(0, min(now, furthest - random.integers(1, 4 + deaths // 4)))
        state[:], random_until = history[back][1], back + random.integers(1, 6 + deaths // 4)
        del history[back:]
        envs.observe(frame)


def _cells(plane):
    return [divmod(at, 10) for at in np.flatnonzero(plane).tolist()]


def _toward_nearest(own, targets, otherwise):
    """Returns one of the six actions."""
    ((y, x),) = _cells(own)
    if not (cells := _cells(targets)):
        return otherwise
    to_y, to_x = min(cells, key=lambda cell: abs(cell[0] - y) + abs(cell[1] - x))
    if to_y != y:
        return 2 if to_y < y else 4
    return 1 if to_x < x else 3


def _asterix(frame, step):
    return _toward_nearest(frame[..., 0], frame[..., 3], 0)


def _breakout(frame, step):
    (_, paddle), (_, ball), (_, trail) = (_cells(frame[..., channel])[0] for channel in range(3))
    target = ball if step // 10 % 2 else 2 * ball - trail  # the paddle's top, or its corner
    return 0 if target == paddle else 1 if target < paddle else 2


def _freeway(frame, step):
    return 2 if step % 23 == 0 else 1


def _seaquest(frame, step):
    oxygen, crew = frame[9, :, 7].sum(), frame[9, :, 8].sum()
    if crew >= (6 if step < 600 else 1) or (crew and oxygen < 2):
        return 2 if not frame[0, :, 0].any() else 4
    return 5 if step % 5 == 0 else _toward_nearest(frame[..., 0], frame[..., 9], 5)


def _space_invaders(frame, step):
    ((_, x),) = _cells(frame[..., 0])
    columns = np.flatnonzero(frame[..., 1].any(0)) + (1 if frame[..., 3].any() else -1)  # ahead
    nearest = columns[abs(columns - x).argmin()]
    return 3 if nearest == x or step % 5 == 0 else 1 if nearest < x else 2


PLAYERS = {
    "asterix": _asterix,
    "breakout": _breakout,
    "freeway": _freeway,
    "seaquest": _seaquest,
    "space_invaders": _space_invaders,
}
