import sys

from wr_jax.cli import main

sys.exit(main())
