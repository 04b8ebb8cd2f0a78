"""Starts the launcher: `python -I -S _trainshed_launch.py SETTINGS CONTROL_FD REPORT_FD`."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

__import__("_trainshed.launcher.main").launcher.main.main(*sys.argv[1:])
