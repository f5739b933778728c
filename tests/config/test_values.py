import math
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.config.values import Checker
from runner.errors import InputError
from runner.ranges import Count, Decay, Fraction, Positive, Seed


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (Count, 2.11327, 2),
        (Count, 1e6, 1_000_000),
        (Count, "12", 12),
        (Seed, -0.9, 0),
        (Seed, 2**63 - 1, 2**63 - 1),
        (tuple[Count, ...], [1.9, 2, 3e2], (1, 2, 300)),
        (tuple[Count, ...] | None, [7.5], (7,)),
        (Literal["auto"] | Count, 3.99, 3),
        (Literal["auto"] | Count, "auto", "auto"),
        (Fraction, 1, 1.0),
        (Positive | None, None, None),
    ],
)
def test_a_value_takes_its_fields_type(hint, value, expected):
    assert repr(Checker().check("key", value, hint)) == repr(expected)


@given(st.floats(1, 1e9))
def test_any_float_in_range_is_truncated_and_reported(value):
    checker, said = Checker(), []
    assert checker.check("key", value, Count) == math.floor(value)
    checker.report(said.append)
    assert said == [f"floats became integers: key={value} is {math.floor(value)}"]


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (Count, 0.9, "an integer from 1 up to 1,000,000,000"),
        (Count, math.nan, "key=nan is not allowed"),
        (Count, math.inf, "key=inf is not allowed"),
        (Count, 10**400, "an integer"),
        (Count, True, "an integer"),
        (Count, None, "key=null"),
        (Count, [1], "an integer"),
        (Fraction, "high", "a number from 0 up to 1"),
        (Fraction, 10**400, "a number"),
        (Decay, 1.0, "from 0 to below 1"),
        (Positive, 0, "above 0"),
        (tuple[Count, ...], [1, 0.5], r"a list like \[a,b\], each an integer"),
        (tuple[str, ...], "tag", "a list"),
        (Literal["auto", "fused"], "fussed", "Did you mean 'fused'"),
        (tuple[str, ...], [0.1], "in quotes"),
        (Seed, -1, "up to 9,223,372,036,854,775,807"),
        (bool, "perhaps", "true or false"),
    ],
)
def test_a_wrong_value_is_refused_with_what_would_work(hint, value, message):
    with pytest.raises(InputError, match=message):
        Checker().check("key", value, hint)
