"""Parses one entry of `env.wrappers`."""

from typing import Any

from runner.errors import InputError

Wrapper = str | dict[str, Any]


def name_and_keywords(wrapper: Wrapper) -> tuple[str, dict[str, Any]]:
    """Reads `NAME`, `{name: NAME, KEY: VALUE}`, and the RL Zoo's form `{NAME: {KEY: VALUE}}`."""
    if not isinstance(wrapper, dict):
        return str(wrapper), {}
    keywords = dict(wrapper)
    if "name" in keywords:
        return str(keywords.pop("name")), keywords
    match list(keywords.items()):
        case [(name, dict() | None as given)]:
            return str(name), given or {}
    raise InputError(
        f"env.wrappers has the entry {wrapper}, which does not name one wrapper. Write its name, "
        "and indent its keywords further below it."
    )
