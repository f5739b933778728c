# This option is for your own torch module. See docs/extending.md.
_target_: ???
