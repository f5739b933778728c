"""The only module that imports `hydra._internal`. Hydra has no public equivalent of these."""

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.utils import create_config_search_path

__all__ = ["Callbacks", "ConfigLoaderImpl", "create_config_search_path", "get_overrides_dirname"]
