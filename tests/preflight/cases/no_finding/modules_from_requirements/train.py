"""The requirements provide these modules, under other names or as dependencies."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import bs4
import made_up
import tokenizers
