"""The handler raises the error again, so the job still fails."""

import sys


def main():
    import absent  # finds: error missing-module


try:
    main()
except Exception as e:
    print(repr(e))
    raise
