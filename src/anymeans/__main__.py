"""`python -m anymeans`."""

import sys

from anymeans.cli import main

if __name__ == "__main__":
    sys.exit(main())
