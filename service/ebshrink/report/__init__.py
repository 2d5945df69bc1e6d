"""What people look at: the plots, the HTML report and the upload page."""

import os
import tempfile

try:
    tempfile.gettempdir()
except FileNotFoundError:
    # Nothing can be written. Matplotlib will not load without a folder that passes for writable, though it
    # does without the cache that it then fails to save there. On Linux this folder always passes.
    os.environ["MPLCONFIGDIR"] = "/proc/self/fd"
