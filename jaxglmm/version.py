"""Which code this is: its version, and when the package was imported."""

import time

__version__ = "0.3.0"
IMPORTED_AT = time.time()
