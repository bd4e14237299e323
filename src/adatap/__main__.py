"""`python -m adatap` is the `adatap` command."""

from adatap.cli import main

raise SystemExit(main())
