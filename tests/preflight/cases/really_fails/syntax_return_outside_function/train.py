"""The imported module parses, but doesn't compile."""

import util
