"""Cells: what the engine knows of each element of a recorded tensor.

Code is recorded on three rows. A cell is `4 * slot + tag`. The slot names a value that the graph
computes. The tag is 1, 2 or 3 for that value in one of the rows, and 0 for a *uniform* value, such
as a weight, which belongs to no row. A tensor is an array of cells, so a view needs no code, and an
operation that mixes the rows shows by its tags.
"""

import numpy as np
from numpy.typing import NDArray

from runner.engine.refusal import UnsupportedError

Cells = NDArray[np.int32]

ROWS = 3
LINE = 16  # floats in a slot of the C++ side
ZERO, ONE = 0, 4  # the first two constants

_TAGS = np.arange(1, ROWS + 1, dtype=np.int32)[:, None]


def mixing() -> UnsupportedError:
    return UnsupportedError("combines different samples of the batch")


def has_rows(cells: Cells) -> bool:
    return bool(np.bitwise_or.reduce(cells, None) & 3)


def row_stride(cells: Cells) -> int:
    """How far apart two rows' copies of a value lie, in the flattened array."""
    flat = cells.ravel()
    first = 0 if flat[0] & 3 == 1 else int((flat & 3 == 1).argmax())
    stride = int((flat == flat[first] + 1).argmax()) - first
    if stride <= 0 or flat.size % (ROWS * stride):
        raise mixing()
    return stride


def first_row(cells: Cells, stride: int) -> Cells:
    """The first row's cells, flattened. The other rows must hold the same values."""
    blocks = cells.reshape(-1, ROWS, stride)
    first = blocks[:, :1]
    if (blocks != first + (first & 3) * (_TAGS - 1)).any():
        raise mixing()
    return first.ravel()


def all_rows(first: Cells, stride: int) -> Cells:
    """The inverse of `first_row`, for cells that all have a row."""
    cells: Cells = (first.reshape(-1, 1, stride) + (_TAGS - 1)).ravel()
    return cells


def is_run(cells: Cells) -> bool:
    """Whether a flat array holds consecutive slots, in their order."""
    ends_fit = cells[-1] - cells[0] == 4 * (len(cells) - 1)
    return bool(ends_fit and (len(cells) < 3 or (cells[1:] - cells[:-1] == 4).all()))


def is_separable(matrix: Cells) -> bool:
    """Whether each row of the matrix is the first one, shifted."""
    return len(matrix) == 1 or bool((matrix - matrix[:, :1] == matrix[0] - matrix[0, 0]).all())


def distinct_rows(matrix: Cells) -> tuple[Cells, NDArray[np.intp]]:
    """The matrix without its repeated rows, and each row's place in that."""
    matrix = np.ascontiguousarray(matrix)
    keys = matrix.view(f"V{4 * matrix.shape[1]}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return matrix[firsts], places
