"""A network's memory and arithmetic, which are checked before it is built."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Size:
    weights: int = 0
    activations: int = 0  # floats for each sample
    forward: int = 0  # multiply-adds for each sample
    backward: int = 0
    state: int = 0  # floats for each env

    @staticmethod
    def linear(inputs: int, outputs: int, bias: bool = True, first: bool = False) -> "Size":
        """The `first` layer does not compute the gradient of its inputs."""
        product = inputs * outputs
        return Size(product + bias * outputs, outputs, product, product * (1 if first else 2))

    def __add__(self, other: "Size") -> "Size":
        return Size(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, count: int) -> "Size":
        return Size(*(count * value for value in astuple(self)))
