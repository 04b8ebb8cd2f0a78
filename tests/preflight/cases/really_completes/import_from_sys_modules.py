"""The script puts the module into sys.modules."""

import sys
import types

sys.modules["made"] = types.ModuleType("made")
import made
