"""The entry point isn't in source_dir."""

# /// job
# entry_point = "main.py"
# finds = "error entry-point-invalid"
# at = "main.py"
# ///
