"""An isolated job can't download the requirement that the runtime lacks."""

# /// job
# network_isolation = true
# ///
