"""Cells are the engine's symbolic tensor elements: each says which value an element holds.

Code is recorded on a batch of three samples, called rows. A cell is `4 * slot + tag`. The slot
names a value that the graph computes. The tag is 1, 2 or 3 for that value in one of the rows, and 0
for a *uniform* value, such as a weight, which is the same for all rows. A tensor is an array of
cells, so a view needs no code, and the tags show when an operation mixes rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from runner.engine.refusal import UnsupportedError

Cells = NDArray[np.int32]

ROWS = 3
LINE = 16  # the floats in a cache line, which is a slot in C++
ZERO, ONE = 0, 4  # the cells of these constants; padding with zeros relies on the 0

_TAGS = np.arange(1, ROWS + 1, dtype=np.int32)[:, None]


def mixed_rows_error() -> UnsupportedError:
    return UnsupportedError("combines different samples of the batch")


def whole_lines(floats: int) -> int:
    return math.ceil(floats / LINE) * LINE


def has_rows(cells: Cells) -> bool:
    return bool(np.bitwise_or.reduce(cells, None) & 3)


def row_stride(cells: Cells) -> int:
    """Returns the distance between two rows' copies of a value in the flattened array."""
    flat = cells.ravel()
    first = 0 if flat[0] & 3 == 1 else int((flat & 3 == 1).argmax())
    stride = int((flat == flat[first] + 1).argmax()) - first
    if stride <= 0 or flat.size % (ROWS * stride):
        raise mixed_rows_error()
    return stride


def first_row(cells: Cells, stride: int) -> Cells:
    """Returns the first row's cells, flattened. All rows must hold the same slots."""
    blocks = cells.reshape(-1, ROWS, stride)
    first = blocks[:, :1]
    if (blocks != first + (first & 3) * (_TAGS - 1)).any():
        raise mixed_rows_error()
    return first.ravel()


def all_rows(first: Cells, stride: int) -> Cells:
    """Inverts `first_row`, for cells of which none is uniform."""
    cells: Cells = (first.reshape(-1, 1, stride) + (_TAGS - 1)).ravel()
    return cells


def is_run(cells: Cells) -> bool:
    """Returns whether a flat array holds consecutive slots in order."""
    ends_fit = cells[-1] - cells[0] == 4 * (len(cells) - 1)
    return bool(ends_fit and (len(cells) < 3 or (cells[1:] - cells[:-1] == 4).all()))


def is_separable(matrix: Cells) -> bool:
    """Returns whether each row of the matrix is the first row plus an offset."""
    return len(matrix) == 1 or bool((matrix - matrix[:, :1] == matrix[0] - matrix[0, 0]).all())


def distinct_rows(matrix: Cells) -> tuple[Cells, NDArray[np.intp]]:
    """Returns the matrix without repeated rows, and each row's index in that result."""
    matrix = np.ascontiguousarray(matrix)
    keys = matrix.view(f"V{4 * matrix.shape[1]}").ravel()
    _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
    return matrix[firsts], positions
