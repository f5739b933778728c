"""A quadrotor must fly to a target and hover there. docs/games.md has the rules.

Vectors are tuples, because compiled code allocates no memory for a tuple, as it does for an array.
"""

import math
from typing import Annotated

import gymnasium
import numpy as np
from numpy.typing import NDArray

import runner
from runner.envs.classes.canvas import Canvas
from runner.ranges import Range

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w, x, y, z

GRAVITY = 9.81
UP = (0.0, 0.0, 1.0)
ARM = 0.2  # from the centre to each rotor, in m
ROTORS = ((ARM, 0.0, 0.0), (0.0, ARM, 0.0), (-ARM, 0.0, 0.0), (0.0, -ARM, 0.0))
INERTIA = (0.01, 0.01, 0.02)  # about the body's axes, in kg m^2
TORQUE_PER_THRUST = 0.02  # a rotor's drag twists the body about its z axis, in m
MAX_DISTANCE = 4.0  # from the target, in m


def add(a: Vector, b: Vector, scale: float) -> Vector:
    """Returns a + scale * b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def norm(a: Vector) -> float:
    return math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


def rotate(q: Quaternion, a: Vector) -> Vector:
    axis = q[1], q[2], q[3]
    return add(a, cross(axis, add(cross(axis, a), a, q[0])), 2.0)


def turn(q: Quaternion, spin: Vector, seconds: float) -> Quaternion:
    """Returns the attitude after turning at the angular velocity `spin`, in the body's frame."""
    axis = q[1], q[2], q[3]
    w = q[0] - seconds / 2 * (q[1] * spin[0] + q[2] * spin[1] + q[3] * spin[2])
    x, y, z = add(axis, add(cross(axis, spin), spin, q[0]), seconds / 2)
    length = math.sqrt(w * w + x * x + y * y + z * z)
    return w / length, x / length, y / length, z / length


class Quadrotor(runner.Env):
    """The target is the origin of the world, whose z axis points up."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,))
    action_space = gymnasium.spaces.Box(-1, 1, (4,))
    max_steps = 250
    metrics = ("distance", "lost")
    picture_size = (640, 320)

    # Parameters have a default. Each is a config key, as in env.mass=1.2.
    mass: Annotated[float, Range(0.1, 10)] = 1.0
    max_thrust: Annotated[float, Range(0, 20)] = 5.0
    drag: Annotated[float, Range(0, 1)] = 0.1
    start_spread: Annotated[float, Range(0, 2)] = 1.5
    dt: Annotated[float, Range(1e-5, 0.02)] = 0.02

    # State has no default.
    position: Vector
    velocity: Vector
    attitude: Quaternion  # it rotates the body's frame into the world's
    momentum: Vector  # the angular momentum, in the world's frame

    def to_body(self, vector: Vector) -> Vector:
        w, x, y, z = self.attitude
        return rotate((w, -x, -y, -z), vector)

    @property
    def spin(self) -> Vector:
        """The angular velocity, in the body's frame."""
        x, y, z = self.to_body(self.momentum)
        return x / INERTIA[0], y / INERTIA[1], z / INERTIA[2]

    @property
    def distance(self) -> float:
        return norm(self.position)

    @property
    def lost(self) -> bool:
        return self.distance > MAX_DISTANCE

    def reset(self, rng: np.random.Generator) -> None:
        far = self.start_spread
        self.position = rng.uniform(-far, far), rng.uniform(-far, far), rng.uniform(-far, far)
        self.velocity = self.momentum = 0.0, 0.0, 0.0
        heading = rng.uniform(-math.pi, math.pi)
        self.attitude = math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)

    def step(self, action: NDArray[np.float64], rng: np.random.Generator) -> tuple[float, bool]:
        thrust, torque = 0.0, (0.0, 0.0, 0.0)
        for rotor in range(4):
            force = self.max_thrust * (action[rotor] + 1) / 2
            twist = TORQUE_PER_THRUST if rotor % 2 == 0 else -TORQUE_PER_THRUST
            thrust += force
            torque = add(torque, add(cross(ROTORS[rotor], UP), UP, twist), force)

        # Newton's law in the world's frame, by a semi-implicit Euler step.
        acceleration = add((0.0, 0.0, -GRAVITY), rotate(self.attitude, UP), thrust / self.mass)
        acceleration = add(acceleration, self.velocity, -self.drag / self.mass)
        self.velocity = add(self.velocity, acceleration, self.dt)
        self.position = add(self.position, self.velocity, self.dt)

        # Stepping the angular momentum stays stable in a fast spin, unlike Euler's equations.
        self.momentum = add(self.momentum, rotate(self.attitude, torque), self.dt)
        self.attitude = turn(self.attitude, self.spin, self.dt)

        return math.exp(-self.distance - 0.1 * norm(self.spin)), self.lost

    def observe(self, out: NDArray[np.float32]) -> None:
        """All is in the body's frame, so the policy need not learn each heading separately."""
        out[0], out[1], out[2] = self.to_body(add((0.0, 0.0, 0.0), self.position, -1.0))
        out[3], out[4], out[5] = self.to_body(self.velocity)
        out[6], out[7], out[8] = self.to_body(UP)
        out[9], out[10], out[11] = self.spin

    def draw(self, canvas: Canvas) -> None:
        """Draws a view from the side on the left, and one from above on the right."""
        scale = 80  # pixels in a metre
        for left, upward in (0, 2), (320, 1):
            view = Canvas(np.zeros((320, 320, 3), np.uint8))  # so that it cannot reach the other
            view.rectangle(2, 2, 316, 316, 0x111318)
            view.disc(160, 160, 6, 0x30A46C)
            x, y = 160 + scale * self.position[0], 160 - scale * self.position[upward]
            for rotor, colour in zip(ROTORS, (0xFFC53D, 0x7CE2FE, 0x7CE2FE, 0x7CE2FE), strict=True):
                arm = rotate(self.attitude, rotor)
                tip = x + scale * arm[0], y - scale * arm[upward]
                view.line(x, y, *tip, 1.5, 0xF0F0F3)
                view.disc(*tip, 4, colour)
            canvas.pixels[:, left : left + 320] = view.pixels
