"""`python -m holdall`."""

from holdall.cli import main

raise SystemExit(main())
