"""Pieces of torch code, as users write them. Each maps `[sample, width]` to `[sample, ...]`.

A block is a function of the rows and of `p`, which makes parameters and layers at their first use.
"""

import math

import torch
import torch.distributions as dist
import torch.nn.functional as F  # noqa: N812
from torch import nn


class Block(nn.Module):
    def __init__(self, function, width):
        super().__init__()
        self.function, self.layers, self.weights = function, nn.ModuleList(), nn.ParameterList()
        with torch.no_grad():
            self.width = self(torch.randn(2, width)).shape[1]

    def forward(self, x):
        return self.function(x, Parts(self)).reshape(len(x), -1).to(x.dtype)


class Parts:
    def __init__(self, block):
        self.block, self.layers, self.weights = block, 0, 0

    def __call__(self, kind, *arguments, **keywords):
        if self.layers == len(self.block.layers):
            self.block.layers.append(layer := kind(*arguments, **keywords))
            for tensor in layer.parameters():  # away from the ones and zeros that hide mistakes
                tensor.data += 0.2 * torch.randn_like(tensor)
        self.layers += 1
        return self.block.layers[self.layers - 1]

    def weight(self, *shape, frozen=False):
        if self.weights == len(self.block.weights):
            self.block.weights.append(nn.Parameter(0.5 * torch.randn(shape), not frozen))
        self.weights += 1
        return self.block.weights[self.weights - 1]

    def to(self, x, *shape):
        """Applies a linear layer, and reshapes its output."""
        return self(nn.Linear, x.shape[1], math.prod(shape))(x).view(-1, *shape)

    def codes(self, x, count, *shape):
        """Returns integers below `count` that depend on the row."""
        return self.to(x, *shape, count).argmax(-1)


def in_place(x, p):
    y = p.to(x, 7).clone()
    y.mul_(2).add_(p.weight(7), alpha=0.5)
    y[:, 1:3] = p.to(x, 2)
    y[:, 5] += x[:, 0]
    y[y > 1.5] = 0.25
    return y.clamp_(-2, 2).relu_()


def filled(x, p):
    y = x.new_zeros(len(x), 3, 4)
    y[:, 0], y[:, 2, ::2] = p.to(x, 4), p.weight(2)
    y[torch.arange(len(x)), 1, p.codes(x, 4)] = 1.0
    return y


def shared(x, p):
    layer = p(nn.Linear, x.shape[1], x.shape[1])
    return F.linear(layer(layer(x).tanh()), layer.weight.T)


def attention(x, p):
    q, k, v = p.to(x, 5, 9).chunk(3, -1)
    hidden = torch.ones(5, 5, dtype=torch.bool).triu(1)
    return (q @ k.transpose(1, 2) / 3**0.5).masked_fill(hidden, -math.inf).softmax(-1) @ v


def class_token(x, p):
    tokens = torch.cat([p.weight(1, 1, 6).expand(len(x), -1, -1), p.to(x, 3, 6)], 1)
    layer = p(nn.TransformerEncoderLayer, 6, 2, 10, 0.0, batch_first=True)
    return layer(tokens + p.weight(4, 6))[:, 0]


def learnt_queries(x, p):
    keys, queries = p.to(x, 4, 6), p.weight(2, 6).expand(len(x), -1, -1)
    return p(nn.MultiheadAttention, 6, 3, batch_first=True)(queries, keys, keys)[0]


def sequence_first(x, p):
    tokens = p.to(x, 3, 4).transpose(0, 1)
    return p(nn.MultiheadAttention, 4, 2)(tokens, tokens, tokens, need_weights=False)[0].mean(0)


class FrozenBatchNorm(nn.BatchNorm1d):
    def __init__(self, width):
        super().__init__(width)
        self.running_mean.normal_(), self.running_var.uniform_(0.5, 2), self.eval()

    def train(self, mode=True):
        return super().train(False)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.sin()

    @staticmethod
    def backward(context, grad):
        return 2 * grad


def input_gradient(x, p):
    with torch.enable_grad():
        x = p.to(x, 4).requires_grad_()
        return torch.autograd.grad(p.to(x, 5).tanh().sum(), x, create_graph=True)[0]


def normal(x, p):
    d = dist.Normal(p.to(x, 3), p.weight(3).exp())
    other = dist.Normal(torch.zeros(3), 2.0)
    return d.log_prob(p.to(x, 3)) + d.entropy() + dist.kl_divergence(d, other) + d.cdf(x[:, :1])


def categorical(x, p):
    d, other = dist.Categorical(logits=p.to(x, 5)), dist.Categorical(p.to(x, 5).softmax(1))
    return d.log_prob(p.codes(x, 5)) + d.entropy() + dist.kl_divergence(d, other)


def squashed(x, p):
    base = dist.Independent(dist.Normal(p.to(x, 2), F.softplus(p.to(x, 2)) + 0.5), 1)
    d = dist.TransformedDistribution(base, [dist.TanhTransform()])
    return d.log_prob(0.9 * p.to(x, 2).tanh())


def beta(x, p):
    d = dist.Beta(F.softplus(p.to(x, 2)) + 1, F.softplus(p.to(x, 2)) + 0.2)
    return d.log_prob(0.1 + 0.8 * p.to(x, 2).sigmoid()) + d.entropy()


def mixture(x, p):
    parts = dist.Normal(p.to(x, 3), p.to(x, 3).sigmoid() + 0.5)
    return dist.MixtureSameFamily(dist.Categorical(logits=p.to(x, 3)), parts).log_prob(x[:, 0])


def weighted_nll(a, b, classes, reduction):
    """A row's second class is never the ignored one, since a mean over no classes is NaN."""
    log_probs, classes = torch.stack([a, b], 2), torch.stack([classes, classes * 0], 1)
    weights = a.new_tensor([1, 2, 3, 4])
    return F.nll_loss(log_probs, classes, weights, ignore_index=1, reduction=reduction)


def unary(function):
    return lambda x, p: function(2 * p.to(x, 6))


def layer(kind, *arguments, shape=(6,), **keywords):
    return lambda x, p: p(kind, *arguments, **keywords)(2 * p.to(x, *shape))


def binary(function):
    return lambda x, p: (
        function(p.to(x, 2, 3), p.to(x, 1, 3)) + function(p.to(x, 2, 1), p.weight(3))
    )


def loss(function):
    """Returns a block that adds up the loss under each of the three reductions."""

    def block(x, p):
        a, b, classes = p.to(x, 4), p.to(x, 4), p.codes(x, 4)
        each, mean, total = (function(a, b, classes, reduction=r) for r in ("none", "mean", "sum"))
        return each + mean + total / len(x)

    return block


_PLAIN = "ReLU ReLU6 LeakyReLU ELU SELU CELU GELU SiLU Mish Tanh Sigmoid Softplus Softsign PReLU"
_RARER = "GLU Hardtanh Hardsigmoid Hardswish Hardshrink Softshrink Tanhshrink LogSigmoid"
ACTIVATIONS = {name: layer(getattr(nn, name)) for name in f"{_PLAIN} {_RARER}".split()} | {
    "gelu_tanh": layer(nn.GELU, "tanh"),
    "threshold": layer(nn.Threshold, 0.3, -1.0),
    "in_place_activations": unary(lambda x: F.leaky_relu_(F.elu_(x).clone()) + F.silu(x + 1, True)),
    "softmax": lambda x, p: p.to(x, 3, 4).softmax(1) + p.to(x, 3, 4).log_softmax(2),
}

_UNARY = "abs neg sin cos atan asinh erf erfc sign floor ceil round trunc frac square"
ARITHMETIC = {name: unary(getattr(torch, name)) for name in _UNARY.split()} | {
    "exponentials": unary(
        lambda x: sum(
            f(x.tanh())
            for f in (torch.exp, torch.expm1, torch.exp2, torch.sinh, torch.cosh, torch.tan)
        )
    ),
    "logarithms": unary(
        lambda x: sum(f(x * x + 0.1) for f in (torch.log, torch.log1p, torch.log2, torch.log10))
    ),
    "roots": unary(lambda x: (y := x * x + 0.3).sqrt() + y.rsqrt() + y.reciprocal() + 2 / y),
    "powers": unary(
        lambda x: x**3 / 9 + (y := x.abs() + 0.5) ** -1.5 + y**0.37 + y ** x.tanh() + 2 ** x.tanh()
    ),
    "inverses": unary(lambda x: (y := 0.9 * x.tanh()).atanh() + y.asin() + y.acos() + y.erfinv()),
    "logit": unary(lambda x: x.sigmoid().logit(0.05)),
    "remainders": unary(lambda x: x % 1.5 + x.fmod(1.25) + x.detach() // 0.7),
    "operators": binary(lambda a, b: (a + b) * (a - 2 * b) - (1 - a) / (b * b + 1)),
    "extremes": binary(lambda a, b: torch.maximum(a, b) + 2 * torch.min(a, b) + a.clamp(b, b + 1)),
    "clamps": unary(lambda x: x.clamp(-1, 0.5) + x.clamp(min=0.2) + x.clamp_max(0.1)),
    "comparisons": binary(lambda a, b: a.where((a > b) & ~(a >= 1) | (b < -0.5) ^ (a <= 0), b)),
    "flags": binary(lambda a, b: a * (a > 0).float() + torch.logical_or(a > 1, b.round() == 0)),
    "mixtures": binary(lambda a, b: a.lerp(b, 0.3) + a.addcmul(a, b, value=2) + a.logaddexp(b)),
    "angles": binary(lambda a, b: torch.atan2(a, b * b + 0.2) + torch.xlogy(a, b * b + 0.2)),
    "detach": lambda x, p: (y := p.to(x, 4)) + (y.sign() - y).detach(),
    "infinities": unary(
        lambda x: x.masked_fill(x > 1, -math.inf).exp() + x.where(x < 0, math.nan).nan_to_num(2)
    ),
    "in_place": in_place,
    "own_derivative": unary(Doubling.apply),
    "second_derivative": input_gradient,
}

REDUCTIONS = {
    "sums": lambda x, p: (y := p.to(x, 3, 5)).sum(1) + y.mean((1, 2))[:, None] + y.prod(1),
    "maxima": lambda x, p: (y := p.to(x, 3, 5)).amax(1) + y.min(1).values + y.max(1).indices,
    "moments": lambda x, p: (y := p.to(x, 4, 5)).std(1) + y.var(1, unbiased=False) + y.logsumexp(1),
    "norms": lambda x, p: (
        F.normalize(y := p.to(x, 5))
        + y.norm(1, 1, True)
        + F.cosine_similarity(y, p.to(x, 5))[:, None]
    ),
    "flag_counts": lambda x, p: (
        (y := p.to(x, 4)) * (y > 0).any(1, True) + (y > -1).all(1, True) + (y > 0).sum(1, True)
    ),
    "cumulative": lambda x, p: p.to(x, 2, 7).cumsum(2) + p.to(x, 2, 7).sigmoid().cumprod(1),
    "sorting": lambda x, p: (y := p.to(x, 2, 6)).sort(2).values[..., :3] + y.topk(3).values,
    "batch_moments": lambda x, p: ((y := p.to(x, 3)) - y.mean()) / (y.std() + 1e-8) + y.var(0),
    "batch_extremes": lambda x, p: (y := p.to(x, 3)) / y.abs().max() - y.amin(0),
    "batch_share": lambda x, p: (y := p.to(x, 2)) + (y * (y > 0)).sum() / (1 + (y > 0).sum()),
    "batch_covariance": lambda x, p: (y := p.to(x, 3)) @ (y.T @ y / (len(y) - 1)),
    "mean_of_parameter": lambda x, p: x + p.weight(3).expand(len(x), 3).exp().sum(1).mean(),
}

SHAPES = {
    "cat": lambda x, p: p.to(torch.cat([x, p.to(x, 3).tanh(), torch.ones(len(x), 2)], 1), 5),
    "stack": lambda x, p: torch.stack(p.to(x, 9).split([3, 3, 3], 1)[::-1], 2) * p.weight(3),
    "slices": lambda x, p: (
        (y := p.to(x, 4, 5))[:, 1::2, -3:] + y[:, :2, None, 0] + y[:, [3, 0], :3]
    ),
    "permute": lambda x, p: p.to(p.to(x, 2, 3, 4).permute(0, 3, 1, 2).flatten(1).tanh(), 3),
    "batch_last": lambda x, p: (p.weight(5, x.shape[1]) @ x.T).softmax(0).T,
    "moves": lambda x, p: (
        (y := p.to(x, 3, 3)).flip(1) + y.roll(1, 2).tril() + y[:, :1].repeat(1, 3, 1)
    ),
    "repeats": lambda x, p: (
        p.to(p.to(x, 3).repeat_interleave(4, 0), 2).view(len(x), 4, 2) * p.weight(4, 1)
    ),
    "padding": lambda x, p: sum(
        F.pad(p.to(x, 2, 4), (2, 1), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    "unfold": lambda x, p: p.to(x, 8).unfold(1, 3, 2),
    "filled": filled,
    "gather": lambda x, p: p.to(x, 2, 5).gather(2, p.codes(x, 5, 2, 3)),
    "row_index": lambda x, p: p.to(x, 4, 3)[torch.arange(len(x)), p.codes(x, 4)],
    "table_index": lambda x, p: (
        p.weight(5, 3)[p.codes(x, 5, 2)] + p.weight(3, 4).index_select(1, p.codes(x, 4)).T[:, None]
    ),
    "scatter": lambda x, p: p.to(x, 5).scatter(1, p.codes(x, 5, 1), p.to(x, 1)),
    "scatter_add": lambda x, p: p.to(x, 2, 7).scatter_add(2, p.codes(x, 7, 2, 5), p.to(x, 2, 5)),
    "one_hot": lambda x, p: F.one_hot(p.codes(x, 5), 5) * p.to(x, 5),
}

LAYERS = {
    "linear": lambda x, p: p.to(p.to(x, 37).relu(), 19),
    "wide_linear": lambda x, p: p.to(p.to(x, 256).relu(), 130).relu(),
    "no_bias": layer(nn.Linear, 6, 17, bias=False),
    "set_encoder": lambda x, p: p(nn.Linear, 5, 18)(p(nn.Linear, 3, 5)(p.to(x, 4, 3)).relu()).amax(
        1
    ),
    "shared": shared,
    "frozen": lambda x, p: p.to(x @ p.weight(x.shape[1], 5, frozen=True), 3),
    "weight_products": lambda x, p: (
        x @ (p.weight(x.shape[1], 2) @ p.weight(2, 19)) + p.weight(4).square().sum()
    ),
    "weight_norm": lambda x, p: p(
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(x.shape[1], 4))
    )(x),
    "ensemble": lambda x, p: torch.baddbmm(
        p.weight(3, 1, 4), x.expand(3, -1, -1), p.weight(3, x.shape[1], 4)
    ).transpose(0, 1),
    "einsum": lambda x, p: torch.einsum("bi,bj,ijk->bk", p.to(x, 3), p.to(x, 2), p.weight(3, 2, 4)),
    "embedding": lambda x, p: p(nn.Embedding, 7, 5, padding_idx=2)(p.codes(x, 7, 3)),
    "positions": lambda x, p: p.to(x, 3, 4) + p(nn.Embedding, 5, 4)(torch.arange(3)),
    "conv1d": layer(nn.Conv1d, 3, 5, 3, 2, 1, shape=(3, 8)),
    "conv2d": layer(nn.Conv2d, 2, 7, 3, shape=(2, 5, 6)),
    "conv_strided": layer(nn.Conv2d, 5, 3, (3, 2), (2, 1), (1, 2), shape=(5, 6, 3)),
    "conv_groups": layer(
        nn.Conv2d, 4, 6, 2, padding="same", dilation=2, groups=2, bias=False, shape=(4, 4, 4)
    ),
    "conv_transposed": layer(nn.ConvTranspose2d, 3, 2, 3, 2, 1, 1, shape=(3, 2, 3)),
    "two_convolutions": lambda x, p: p(nn.Conv2d, 17, 4, 2)(
        p(nn.Conv2d, 2, 17, 2)(p.to(x, 4, 5, 2).permute(0, 3, 1, 2)).relu()
    ).relu(),
    "frames": lambda x, p: p(nn.Conv2d, 1, 2, 2)(p.to(x, 3, 1, 3, 3).flatten(0, 1)),
    "max_pool": layer(nn.MaxPool2d, 3, 2, 1, ceil_mode=True, shape=(2, 6, 5)),
    "max_pool_1d": layer(nn.MaxPool1d, 2, shape=(2, 7)),
    "average_pool": layer(nn.AvgPool2d, 3, 2, 1, count_include_pad=False, shape=(2, 5, 4)),
    "adaptive_pools": lambda x, p: (
        F.adaptive_avg_pool2d(y := p.to(x, 2, 5, 4), (2, 3)) + F.adaptive_max_pool2d(y, 1)
    ),
    "upsample": layer(nn.Upsample, scale_factor=2, shape=(2, 2, 3)),
    "attention": attention,
    "fused_attention": lambda x, p: F.scaled_dot_product_attention(
        *p.to(x, 3, 2, 4, 3).unbind(1), is_causal=True
    ),
    "class_token": class_token,
    "learnt_queries": learnt_queries,
    "sequence_first": sequence_first,
    "layer_norm": layer(nn.LayerNorm, 19, shape=(2, 19)),
    "plain_layer_norm": layer(nn.LayerNorm, (2, 3), elementwise_affine=False, shape=(2, 3)),
    "rms_norm": layer(nn.RMSNorm, 6, 1e-6),
    "group_norm": layer(nn.GroupNorm, 2, 4, shape=(4, 3)),
    "instance_norm": layer(nn.InstanceNorm1d, 2, affine=True, shape=(2, 5)),
    "batch_norm": layer(nn.BatchNorm1d, 6),
    "batch_norm_2d": layer(nn.BatchNorm2d, 3, shape=(3, 2, 2)),
    "frozen_batch_norm": layer(FrozenBatchNorm, 6),
    "gru_cell": lambda x, p: p(nn.GRUCell, x.shape[1], 5)(x, p.to(x, 5)),
    "lstm_cell": lambda x, p: sum(p(nn.LSTMCell, x.shape[1], 5)(x, (p.to(x, 5), p.to(x, 5)))),
    "whole_rnns": lambda x, p: sum(
        p(kind, 2, 3, batch_first=True)(p.to(x, 3, 2))[0] for kind in (nn.GRU, nn.LSTM)
    ),
}

LOSSES = {
    "mse": loss(lambda a, b, _, **r: F.mse_loss(a, b, **r)),
    "l1": loss(lambda a, b, _, **r: F.l1_loss(a, b, **r)),
    "huber": loss(lambda a, b, _, **r: F.huber_loss(a, b, delta=0.6, **r)),
    "smooth_l1": loss(lambda a, b, _, **r: F.smooth_l1_loss(a, b, beta=0.7, **r)),
    "cross_entropy": loss(lambda a, _, c, **r: F.cross_entropy(a, c, label_smoothing=0.1, **r)),
    "weighted_nll": loss(weighted_nll),
    "soft_cross_entropy": loss(lambda a, b, _, **r: F.cross_entropy(a, b.softmax(1), **r)),
    "binary": loss(
        lambda a, b, _, **r: F.binary_cross_entropy(a.sigmoid(), b.sigmoid().detach(), **r)
    ),
    "binary_logits": loss(
        lambda a, b, _, **r: F.binary_cross_entropy_with_logits(
            a, b.sigmoid(), pos_weight=a.new_full([4], 2), **r
        )
    ),
    "kl": lambda x, p: (
        x + F.kl_div(p.to(x, 4).log_softmax(1), p.to(x, 4).softmax(1), reduction="batchmean")
    ),
    "normal": normal,
    "categorical": categorical,
    "bernoulli": lambda x, p: (
        (d := dist.Bernoulli(logits=p.to(x, 3))).log_prob((p.to(x, 3) > 0).to(x.dtype))
        + d.entropy()
    ),
    "one_hot_categorical": lambda x, p: dist.OneHotCategorical(logits=p.to(x, 3)).log_prob(
        F.one_hot(p.codes(x, 3), 3)
    ),
    "squashed": squashed,
    "beta": beta,
    "mixture": mixture,
}

BLOCKS = ACTIVATIONS | ARITHMETIC | REDUCTIONS | SHAPES | LAYERS | LOSSES
