"""The script overwrites the parsed value that guards the import."""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--on", type=int, default=1)
args = parser.parse_args()
vars(args).update(on=0)
if args.on:
    import absent
