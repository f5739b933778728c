"""Each layer of runner/policies in C. A new layer adds one function here."""

from collections.abc import Callable
from typing import Any

from torch import nn

from runner.errors import InputError
from runner.exports.c_code import Array, Code
from runner.policies import cnn
from runner.policies.cells import LSTM, MinGRU
from runner.policies.layers import Branches, Chain, Constants

_ALL = 2**62


def emit(code: Code, layer: nn.Module, inputs: Array, wanted: int = _ALL) -> Array:
    """Returns the outputs. It may stop at the first `wanted`, and so leave the critic out."""
    if type(layer) not in _LAYERS:
        raise unknown_layer(layer)
    return _LAYERS[type(layer)](code, layer, inputs, wanted)


def unknown_layer(layer: nn.Module) -> InputError:
    return InputError(
        f"the policy has a {type(layer).__name__}, and only runner's own networks can be written "
        "as C. --format onnx and --format torch take any."
    )


def _chain(code: Code, chain: Chain, inputs: Array, wanted: int) -> Array:
    for number, layer in enumerate(chain, 1):
        inputs = emit(code, layer, inputs, wanted if number == len(chain) else _ALL)
    return inputs


def _branches(code: Code, branches: Branches, inputs: Array, wanted: int) -> Array:
    parts: list[Array] = []
    for layer in branches:
        if (left := wanted - sum(part.size for part in parts)) > 0:
            parts.append(emit(code, layer, inputs, left))
    return code.joined(parts)


def _constants(code: Code, layer: Constants, inputs: Array, wanted: int) -> Array:
    return code.table(layer.values)


def _linear(code: Code, layer: nn.Linear, inputs: Array, wanted: int = _ALL) -> Array:
    out, weights = code.floats(min(wanted, layer.out_features)), code.table(layer.weight[:wanted])
    biases = 0 if layer.bias is None else code.table(layer.bias[:wanted])
    code.call("linear", out, inputs, weights, biases, out.size, inputs.size)
    return out


def _each(formula: str) -> Callable[[Code, Any, Array, int], Array]:
    def activation(code: Code, layer: nn.Module, inputs: Array, wanted: int) -> Array:
        if getattr(layer, "approximate", "none") != "none":
            raise unknown_layer(layer)
        return code.fill(code.floats(inputs.size), formula.format(x=inputs.at("i")))

    return activation


def _mingru(code: Code, cell: MinGRU, inputs: Array, wanted: int) -> Array:
    gates, out = _linear(code, cell.gates, inputs), code.floats(inputs.size)
    code.call("mingru", out, code.state(cell.state_size), inputs, gates, out.size)
    return out


def _lstm(code: Code, cell: LSTM, inputs: Array, wanted: int) -> Array:
    state, out = code.state(cell.state_size), code.floats(inputs.size)
    from_input = _linear(code, cell.from_input, inputs)
    from_state = _linear(code, cell.from_state, state.part(0, out.size))
    code.call("lstm", out, state, from_input, from_state, out.size)
    return out


def _images(code: Code, images: cnn.Images, inputs: Array, wanted: int) -> Array:
    seen, parts = images.observations, []
    for field, part, tower in zip(seen.fields, seen.slices, images.towers, strict=True):
        values = inputs.part(part.start, field.size)
        if field.is_image:
            channels, height, width = cnn.planes(field)
            if cnn.channels_last(field):
                stored, values, each = values, code.floats(field.size), field.shape[-1]
                code.call("planes", values, stored, channels // each, height * width, each)
            for layer in tower.children():
                if type(layer) is not nn.Conv2d:
                    values = emit(code, layer, values)
                    continue
                assert layer.bias is not None
                kernel, stride = layer.kernel_size[0], layer.stride[0]
                sizes = layer.out_channels, layer.in_channels, height, width, kernel, stride
                height, width = ((side - kernel) // stride + 1 for side in (height, width))
                before, values = values, code.floats(layer.out_channels * height * width)
                tables = code.table(layer.weight), code.table(layer.bias)
                code.call("convolve", values, before, *tables, *sizes)
        parts.append(values)
    return code.joined(parts)


_LAYERS: dict[type[nn.Module], Callable[[Code, Any, Array, int], Array]] = {
    Chain: _chain,
    Branches: _branches,
    Constants: _constants,
    nn.Linear: _linear,
    nn.ReLU: _each("fmaxf({x}, 0)"),
    nn.Tanh: _each("tanhf({x})"),
    nn.GELU: _each("0.5f * {x} * (1 + erff({x} * 0.70710678f))"),
    MinGRU: _mingru,
    LSTM: _lstm,
    cnn.Images: _images,
}
