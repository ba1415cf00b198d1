"""Runs the `paceline` command as `python -m paceline`."""

from paceline.platform.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
