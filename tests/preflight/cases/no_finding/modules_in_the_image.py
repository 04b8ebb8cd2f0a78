"""The image or the standard library provides each of these modules."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import tomllib

import cv2
import dateutil
import jmespath
import PIL
import smdebug
import yaml
