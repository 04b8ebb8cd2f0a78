"""The kernel looks for an interpreter whose name ends in a carriage return."""

# /// job
# entry_point = "run.sh"
# crlf = ["run.sh"]
# finds = "error entry-point-invalid"
# at = "run.sh:1"
# ///
