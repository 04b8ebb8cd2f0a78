"""The argument's default skips the branch with the import."""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--fast", type=int, default=0)
if parser.parse_args().fast:
    import absent
