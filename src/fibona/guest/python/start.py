"""The script that the host launches. It loads Fibona by its path, since this interpreter may not have it installed."""

import os
import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("Cells need Python 3.11 or newer, and this is " + sys.version.split()[0] + ". Pass another --python.")

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(here)]
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(here))))
__import__("fibona")
del sys.path[0]

from fibona.guest.python.serve import serve  # noqa: E402

descriptor = int(sys.argv[1]) if sys.argv[1:] else 3
serve(descriptor, descriptor)
