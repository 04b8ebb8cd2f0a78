"""The shell script stops at errors, so the failing import fails the job."""

# /// job
# entry_point = "run.sh"
# ///

import absent  # finds: error missing-module
