"""The loss functions that are single ATen operations. Torch composes the others itself."""

from runner.engine.rules.activations import softplus
from runner.engine.rules.arithmetic import sign
from runner.engine.rules.indexing import gather, one_hot
from runner.engine.rules.registry import rule, rules
from runner.engine.values import Maybe, Value

_NONE, _MEAN = 0, 1  # torch's numbers for `reduction`; the third is the sum


def _reduced(losses: Value, reduction: int) -> Value:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def _unreduced(grad: Value, losses_like: Value, reduction: int) -> Value:
    """Returns the gradient of each unreduced loss."""
    return grad / losses_like.count() if reduction == _MEAN else grad


def _huber(error: Value, limit: Value) -> Value:
    clamped = error.clamp(-limit, limit)
    return clamped * (error - clamped * 0.5)


@rule("smooth_l1_loss")
def _smooth_l1(x: Value, target: Value, reduction: int, beta: Value) -> Value:
    losses = abs(x - target) if beta.number() == 0 else _huber(x - target, beta) / beta
    return _reduced(losses, reduction)


@rule("smooth_l1_loss_backward")
def _smooth_l1_backward(grad: Value, x: Value, target: Value, reduction: int, beta: Value) -> Value:
    error = x - target
    slope = sign(error) if beta.number() == 0 else error.clamp(-beta, beta) / beta
    return slope * _unreduced(grad, error, reduction)


@rule("binary_cross_entropy")
def _binary_cross_entropy(probs: Value, target: Value, weight: Maybe, reduction: int) -> Value:
    probs.require_up_to(1, "binary_cross_entropy takes probabilities from 0 to 1")
    log_p, log_not_p = (x.map("maximum", -100) for x in (probs.log(), (-probs).map("log1p")))
    return _reduced(((target - 1) * log_not_p - target * log_p) * (weight or 1), reduction)


@rule("binary_cross_entropy_backward")
def _binary_cross_entropy_backward(
    grad: Value, probs: Value, target: Value, weight: Maybe, reduction: int
) -> Value:
    slope = (probs - target) / (probs * (1 - probs)).map("maximum", 1e-12)
    return slope * (weight or 1) * _unreduced(grad, slope, reduction)


@rule("binary_cross_entropy_with_logits")
def _binary_cross_entropy_with_logits(
    logits: Value, target: Value, weight: Maybe, pos_weight: Maybe, reduction: int
) -> Value:
    factor = (pos_weight - 1) * target + 1 if pos_weight else 1
    return _reduced(((1 - target) * logits + softplus(-logits) * factor) * (weight or 1), reduction)


def _class_weights(target: Value, weight: Maybe, ignored: int) -> Value:
    if not weight:
        return target.ne(ignored)
    return target.ne(ignored) * (one_hot(target, weight.shape[0]) * weight).sum(-1)


@rule("nll_loss_forward", "nll_loss2d_forward")
def _nll(
    log_probs: Value, target: Value, weight: Maybe, reduction: int, ignored: int
) -> tuple[Value, Value]:
    log_probs = log_probs.movedim(min(1, log_probs.ndim - 1), -1)
    weights = _class_weights(target, weight, ignored)
    taken = gather(log_probs, -1, (target * target.ne(ignored))[..., None])[..., 0]
    losses = target.ne(ignored).if_else(-taken * weights, 0)
    if reduction == _NONE:
        return losses, losses.lift(0)
    return losses.sum() / (weights.sum() if reduction == _MEAN else 1), weights.sum()


@rule("nll_loss_backward", "nll_loss2d_backward")
def _nll_backward(
    grad: Value,
    log_probs: Value,
    target: Value,
    weight: Maybe,
    reduction: int,
    ignored: int,
    total_weight: Value,
) -> Value:
    axis = min(1, log_probs.ndim - 1)
    share = -_class_weights(target, weight, ignored) * grad
    share = share / total_weight if reduction == _MEAN else share
    return one_hot(target, log_probs.shape[axis]).if_else(share[..., None], 0).movedim(-1, axis)


rules(
    {
        "mse_loss": lambda x, target, reduction: _reduced((x - target).square(), reduction),
        "mse_loss_backward": lambda grad, x, target, reduction: (
            (x - target) * (2 * _unreduced(grad, x - target, reduction))
        ),
        "huber_loss": lambda x, target, reduction, delta: _reduced(
            _huber(x - target, delta), reduction
        ),
        "huber_loss_backward": lambda grad, x, target, reduction, delta: (
            (x - target).clamp(-delta, delta) * _unreduced(grad, x - target, reduction)
        ),
    }
)
