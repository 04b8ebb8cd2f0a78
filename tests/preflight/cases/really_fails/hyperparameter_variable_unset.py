"""The job has no such hyperparameter, so its variable isn't set."""

import os

os.environ["SM_HP_EPOCHS"]  # finds: error bad-arguments
