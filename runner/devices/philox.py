"""Counter-based random numbers in torch. native/core/random.hpp gives the same numbers.

A key is `[seed, purpose, draws so far]`. It lives on the device, so a draw needs no host.
"""

from enum import IntEnum

import torch
from torch import Tensor

_WORD = 2**32 - 1


class Purpose(IntEnum):
    REPLAY = 4
    NOISE = 5


def new_key(seed: int, purpose: Purpose, rank: int, device: torch.device) -> Tensor:
    return torch.tensor([seed, purpose | rank << 8, 0]).to(device)


def advanced(key: Tensor) -> Tensor:
    return torch.cat([key[:2], key[2:] + 1])


def uniforms(key: Tensor, places: Tensor) -> Tensor:
    """Returns `[place, 4]` uniforms in [0, 1), from Philox4x32-10 (Salmon et al., 2011)."""
    seed, purpose, draws = key.unbind()
    k0, k1 = seed, seed >> 32
    c0, c1, c2, c3 = draws & _WORD, draws >> 32, places, purpose
    for _ in range(10):  # A product may overflow. Only its low 64 bits matter.
        a, b = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (b >> 32 ^ c1 ^ k0) & _WORD, b, (a >> 32 ^ c3 ^ k1) & _WORD, a
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return ((torch.stack([c0, c1, c2, c3], 1) & _WORD) >> 8).float() / 2**24
