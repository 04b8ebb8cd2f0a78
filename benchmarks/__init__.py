"""Speed and memory, each against a peer measured in the same run. See docs/about/performance.md."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
