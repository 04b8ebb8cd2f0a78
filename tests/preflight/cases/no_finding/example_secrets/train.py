"""A template and AWS's documented example key aren't secrets."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# files = { ".env.example" = "" }
# ///
