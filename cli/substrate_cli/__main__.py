import sys

from substrate_cli.main import main

sys.exit(main())
