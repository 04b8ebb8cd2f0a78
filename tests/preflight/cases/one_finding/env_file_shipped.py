"""A .env file would be uploaded with the code."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# files = { ".env" = "A=1" }
# finds = "warning private-files-shipped"
# at = ".env"
# ///
