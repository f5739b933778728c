# Your own algorithm, where it does not extend one of ours: see docs/extending.md.
_target_: ???
