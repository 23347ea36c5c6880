"""The entry point of `python -m bench` and of the `bench` script."""

import sys
from pathlib import Path


def main() -> None:
    # `python -m` puts the working directory first, where a user's `models.py` shadows the package.
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(__file__).resolve().parents[1])

    from bench.cli.app import run_app

    run_app()


if __name__ == "__main__":
    main()
