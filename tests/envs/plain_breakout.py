"""Breakout's rules in plain float32, where every frame tests every face for a collision."""

import math

import numpy as np

F = np.float32
FRAME = F(1) / F(60)
LEFT = np.tile(np.arange(18, dtype=F) * 32, 6)
TOP = np.repeat(50 + np.arange(6, dtype=F) * 12, 18)
POINTS = np.repeat([7, 7, 4, 4, 1, 1], 18)
SIDE_WALL, CEILING, PADDLE = -1, -2, -3


class PlainBreakout:
    def __init__(self):
        self.standing = np.ones(108, bool)
        self.score, self.spare = 0, 5
        self.new_ball()

    def new_ball(self):
        self.paddle, self.width = F(257), F(62)
        self.x, self.y, self.vx, self.vy = F(272), F(135), F(0), F(0)
        self.speed, self.hits, self.served = F(256), 0, False

    @property
    def over(self):
        return self.spare < 0 or self.score == 864

    def observation(self):
        ball = [self.x / 576, self.y / 330, self.vx / 512, self.vy / 512]
        counts = [F(self.served) / 5, F(self.score) / 864, F(self.spare) / 5, self.width / 62]
        return np.array([self.paddle / 576, F(312) / 330, *ball, *counts, *~self.standing], F)

    def step(self, action, serve_right):
        before = self.score
        for _ in range(4):
            if not self.over:
                self.frame(action, serve_right)
        return self.score - before

    def launch(self, angle, down):
        self.vx = F(math.sin(angle)) * self.speed * FRAME
        self.vy = down * F(math.cos(angle)) * self.speed * FRAME

    def contacts(self, sideways, things, stop, start, length):
        position, speed = (self.x, self.vx) if sideways else (self.y, self.vy)
        if speed == 0:
            return []
        things, stop, start = np.atleast_1d(things, F(stop), F(start))
        time = (stop - position) / speed
        along = self.y + self.vy * time if sideways else self.x + self.vx * time
        overlap = np.minimum(start + length, along + 32) - np.maximum(start, along)
        touching = np.flatnonzero((time > 0) & (time <= 1) & (overlap > 0))
        # The earliest, then the larger overlap, then the first brick, then a side face.
        return [
            (time[i], -overlap[i], things[i] % 1000, not sideways, things[i], stop[i])
            for i in touching
        ]

    def frame(self, action, serve_right):
        if self.served:
            push = F((0, -1, 1)[action]) * (620 * FRAME)
            self.paddle = min(max(self.paddle + push, F(0)), 576 - self.width)
        else:
            self.served = True
            self.launch((1 if serve_right else -1) * F(math.pi) / F(3.25), 1)
        self.x += F(8.21) * F(int(self.x < 0) - int(self.x > 576))
        self.y += F(8.21) * F(self.y < 0)

        bricks = np.flatnonzero(self.standing)
        left, top = LEFT[bricks], TOP[bricks]
        found = self.contacts(True, bricks, left + (-32 if self.vx > 0 else 32), top, 12)
        found += self.contacts(False, bricks, top + (-32 if self.vy > 0 else 12), left, 32)
        found += self.contacts(True, SIDE_WALL, 544 if self.vx > 0 else 0, 0, 330)
        if self.vy < 0:
            found += self.contacts(False, CEILING, 0, 0, 576)
        else:
            found += self.contacts(False, PADDLE, 280, self.paddle, self.width)

        if found:
            time, _, _, level, thing, stop = min(found)
            self.hit(thing, time, level, stop)
        else:
            self.x, self.y = self.x + self.vx, self.y + self.vy
        if self.y >= 320:
            self.spare -= 1
            self.new_ball()

    def hit(self, thing, time, level, stop):
        if thing == PADDLE:
            self.launch(F(math.pi) / 2 * ((self.x + 16 - self.paddle) / self.width - F(0.5)), -1)
            self.hits += 1
            if self.hits % 4 == 0 and self.speed < 448:
                self.speed += 64
            if self.score == 432:
                self.standing[:] = True
            return
        if level:
            self.x, self.y, self.vy = self.x + self.vx * time, stop, -self.vy
        else:
            self.x, self.y, self.vx = stop, self.y + self.vy * time, -self.vx
        if thing == CEILING:
            self.width = F(31)
        if thing >= 0:
            self.standing[thing] = False
            self.score += POINTS[thing]
            if thing < 3 * 18:
                self.speed = F(448)
