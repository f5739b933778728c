"""`runner.Env`: an env that is written as a Python class, and runs inside the kernels."""
