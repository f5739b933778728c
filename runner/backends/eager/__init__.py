"""The steps in plain torch. They run on any device, and the kernels are checked against them."""
