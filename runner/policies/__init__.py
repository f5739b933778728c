"""Policy networks, action distributions and observation scaling."""

import sys

from runner.policies import distributions

sys.modules[f"{__name__}.choices"] = distributions  # its name in earlier releases
