"""`python -m gaitway` is the `gaitway` command."""

import sys

from gaitway.cli.main import main

sys.exit(main())
