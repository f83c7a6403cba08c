"""`python -m unchoir.cli` is the `unchoir` command."""

import sys

from unchoir.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
