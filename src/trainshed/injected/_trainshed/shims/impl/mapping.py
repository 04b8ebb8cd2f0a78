from ...launcher.training_env import to_arguments as to_cmd_args
from ...launcher.training_env import to_variables as to_env_vars

__all__ = ["to_cmd_args", "to_env_vars"]
