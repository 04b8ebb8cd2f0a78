"""The repository's history would be uploaded with the code."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# files = { ".git/HEAD" = "ref" }
# finds = "warning private-files-shipped"
# ///
