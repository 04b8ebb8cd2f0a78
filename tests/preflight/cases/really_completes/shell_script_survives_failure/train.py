"""The shell script carries on after the Python script fails."""

# /// job
# entry_point = "run.sh"
# ///

import absent
