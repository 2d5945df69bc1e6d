import sys

from ebshrink.cli import main

sys.exit(main())
