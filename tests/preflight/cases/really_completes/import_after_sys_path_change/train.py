"""The script adds the module's folder to sys.path."""

import os
import sys

sys.path.append(os.path.dirname(os.path.abspath(__file__)) + "/lib")
import util
