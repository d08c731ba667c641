"""`python -m compositecd`."""

import sys

from compositecd.cli import main

if __name__ == "__main__":
    sys.exit(main())
