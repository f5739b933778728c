import numpy as np
import pytest

import runner


class PlainSnake:
    """Cells are x + yj with y downward, so a right turn multiplies the heading by j."""

    def __init__(self, size, sight, observation):
        self.size, self.sight, self.heading = size, sight, 1
        self.body = [complex(size // 2 - i, size // 2) for i in range(3)]
        self.find_food(observation)

    def blocked(self, cell):
        return cell in self.body or not (0 <= cell.real < self.size and 0 <= cell.imag < self.size)

    def find_food(self, observation):
        ahead, right = np.round(self.size * observation[-3:-1])
        self.food = self.body[0] + self.heading * complex(ahead, right)
        assert not self.blocked(self.food)

    def turned(self, action):
        return self.heading * (1, -1j, 1j)[action]

    def step(self, action):
        self.heading = self.turned(action)
        head = self.body[0] + self.heading
        if not (ate := head == self.food):
            self.body.pop()
        crashed = self.blocked(head)
        self.body.insert(0, head)
        return ate, crashed or len(self.body) == self.size**2

    def observation(self):
        head, span = self.body[0], range(-self.sight, self.sight + 1)
        view = [self.blocked(head + self.heading * complex(-y, x)) for y in span for x in span]
        gap = (self.food - head) / self.heading / self.size
        return [*view, gap.real, gap.imag, len(self.body) / self.size**2]


@pytest.mark.parametrize(("size", "sight", "steps"), [(10, 3, 2000), (4, 8, 300), (32, 1, 2000)])
def test_games_follow_the_plain_rules(size, sight, steps):
    envs, random = runner.make_vec("snake", size=size, sight=sight), np.random.default_rng(0)
    plain, food, ends = PlainSnake(size, sight, envs.reset()[0][0]), 0, 0
    for _ in range(steps):
        cells = [plain.body[0] + plain.turned(action) for action in range(3)]
        costs = [abs(cell - plain.food) + 99 * plain.blocked(cell) for cell in cells]
        action = random.integers(3) if random.random() < 0.03 else np.argmin(costs)
        (observation,), (reward,), (terminated,), _, _ = envs.step([action])
        assert (reward, terminated) == plain.step(action)
        if terminated:
            plain = PlainSnake(size, sight, observation)
        elif reward:
            plain.find_food(observation)
        assert np.allclose(observation, plain.observation())
        food, ends = food + reward, ends + terminated
    assert food > 20
    assert ends > 1


@pytest.mark.parametrize("size", [4, 8])
def test_a_snake_that_tours_the_board_fills_it_and_wins(size):
    def heading(x, y):  # along the rows, and back up the first column
        if x == 0:
            return -1j if y else 1
        if y % 2 == 0:
            return 1 if x < size - 1 else 1j
        return -1 if x > 1 or y == size - 1 else 1j

    envs = runner.make_vec("snake", size=size, max_steps=size**4)
    envs.reset()
    head, facing, food, ended = complex(size // 2, size // 2), 1, 0, False
    while not ended:
        wanted = heading(head.real, head.imag)
        _, (reward,), (ended,), (truncated,), _ = envs.step([(1, -1j, 1j).index(wanted / facing)])
        assert not truncated
        head, facing, food = head + wanted, wanted, food + reward
    assert food == size**2 - 3


def test_the_head_may_enter_the_cell_that_the_tail_leaves():
    envs = runner.make_vec("snake", 512)
    envs.reset()
    first, later = envs.step(np.zeros(512, int))[1], np.zeros(512)
    for _ in range(8):
        _, rewards, terminated, _, _ = envs.step(np.ones(512, int))
        later += rewards
        fours = (first == 1) & (later == 0)  # these go round a square
        assert fours.any()
        assert not terminated[fours].any()


def test_food_falls_evenly_on_the_free_cells():
    observations, _ = runner.make_vec("snake", 13_000, size=4, sight=1).reset()
    _, counts = np.unique(observations[:, -3:-1], axis=0, return_counts=True)
    assert counts == pytest.approx([1000] * 13, abs=120)


def test_the_picture_shows_the_food_where_the_observation_has_it():
    envs = runner.make_vec("snake", render_mode="rgb_array")
    food = PlainSnake(10, 3, envs.reset()[0][0]).food
    red = envs.render()[0][12::24, 12::24, 0] > 200
    assert np.argwhere(red).tolist() == [[food.imag, food.real]]
