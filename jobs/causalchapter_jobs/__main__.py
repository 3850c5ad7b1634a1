import sys

from causalchapter_jobs.cli.main import main

sys.exit(main())
