import sys

from samesight.cli import main

sys.exit(main())
