"""Matrix products, and attention."""

import math
from typing import Any

import numpy as np

from runner.engine.products import batched_matmul, matmul
from runner.engine.refusal import UnsupportedError
from runner.engine.rules.reductions import logsumexp, safe_softmax, softmax_backward
from runner.engine.rules.registry import rule, rules
from runner.engine.values import Maybe, Value


@rule("addmm")
def _addmm(bias: Value, a: Value, b: Value, beta: Value, alpha: Value) -> Value:
    if alpha.number() == beta.number() == 1:
        return matmul(a, b, bias)
    return _scaled_sum(bias, matmul(a, b), beta, alpha)


def _scaled_sum(bias: Value, product: Value, beta: Value, alpha: Value) -> Value:
    return product * alpha if beta.number() == 0 else product * alpha + bias * beta


def _times(a: Value, b: Value) -> Value:
    """Multiplies matrices, with any leading axes."""
    product = batched_matmul(a.reshape(-1, *a.shape[-2:]), b.reshape(-1, *b.shape[-2:]))
    return product.reshape(*a.shape[:-1], -1)


def _attention_scores(
    query: Value, key: Value, dropout: Value, causal: bool, attn_mask: Maybe, scale: Maybe
) -> tuple[Value, Value]:
    """Returns the masked scores, and the scale that they include."""
    if dropout.number() != 0 or query.shape[:-2] != key.shape[:-2]:
        raise UnsupportedError("has dropout of its own, or grouped queries")
    scale = scale or query.lift(query.shape[-1] ** -0.5)
    scores = _times(query, key.t) * scale
    if causal:
        scores = scores + np.triu(np.full(scores.shape[-2:], -math.inf), 1)
    return scores + attn_mask if attn_mask else scores, scale


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(query: Value, key: Value, value: Value, *settings: Any, **keywords: Any) -> Any:
    scores, _ = _attention_scores(query, key, *settings, **keywords)
    return _times(safe_softmax(scores, -1), value), logsumexp(scores, -1)


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(grad: Value, *arguments: Any, **keywords: Any) -> tuple[Value, ...]:
    query, key, value, _out, _logsumexp, dropout, causal = arguments
    scores, scale = _attention_scores(query, key, dropout, causal, **keywords)
    probs = safe_softmax(scores, -1)  # the graph reuses the forward pass's nodes
    grad_scores = softmax_backward(_times(grad, value.t), probs, -1) * scale
    return _times(grad_scores, key), _times(grad_scores.t, query), _times(probs.t, grad)


rules(
    {
        "mm": matmul,
        "bmm": batched_matmul,
        "baddbmm": lambda bias, a, b, beta, alpha: _scaled_sum(
            bias, batched_matmul(a, b), beta, alpha
        ),
        "mv": lambda a, b: matmul(a, b[:, None]),
        "addmv": lambda bias, a, b, beta, alpha: _scaled_sum(
            bias, matmul(a, b[:, None])[:, 0], beta, alpha
        ),
        "dot": lambda a, b: (a * b).sum(),
        "vdot": lambda a, b: (a * b).sum(),
        "trace": lambda x: x.with_cells(np.diagonal(x.cells)).sum(),
    }
)
