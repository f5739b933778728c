# This option is for your own algorithm, if it does not subclass a built-in one. See
# docs/extending.md.
_target_: ???
