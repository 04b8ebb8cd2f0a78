"""An interrupted spot job would start again from nothing."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# spot = true
# finds = "warning checkpoint-missing"
# ///
