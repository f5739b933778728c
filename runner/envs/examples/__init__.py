"""The built-in envs that are `runner.Env` classes. Each also serves as an example to copy."""

# By the name in conf/env. A module is imported only when its env is used.
CLASSES = {
    "quadrotor": "runner.envs.examples.quadrotor:Quadrotor",
    "warehouse": "runner.envs.examples.warehouse:Warehouse",
}
