"""From Hydra's overrides to checked, frozen dataclasses."""
