"""The script changes the argument after it has declared it."""

import argparse

parser = argparse.ArgumentParser()
action = parser.add_argument("--data", required=True)
action.required = False
parser.parse_args()
