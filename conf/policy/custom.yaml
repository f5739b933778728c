# Your own module: see docs/extending.md.
_target_: ???
