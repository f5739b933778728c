# Chosen by the recipe and the policy: see docs/config.md.
