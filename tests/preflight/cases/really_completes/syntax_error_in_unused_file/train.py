"""Nothing imports the broken file, and the runtime already has the requirement."""

# /// job
# network_isolation = true
# ///
