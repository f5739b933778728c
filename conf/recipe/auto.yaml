# Chosen by the env and the algorithm: see docs/config.md.
