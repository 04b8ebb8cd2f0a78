"""The script may exit before the import."""

import sys
import time

if time.time():
    sys.exit()
import absent
