import pytest


def mostly_long(cases, quick=1):
    """Marks all but the first `quick` cases as long. A tuple holds several arguments."""
    cases = list(cases)
    long = [case if isinstance(case, tuple) else (case,) for case in cases[quick:]]
    return [*cases[:quick], *(pytest.param(*case, marks=pytest.mark.long) for case in long)]
