"""Execute several `python -m bench` commands in one process, so that torch is imported once.

Standard input is a JSON list of objects with `arguments` and, unless it is 0, `exit_code`. Every
command is executed. The process fails if any of them has an unexpected exit code.
"""

import json
import runpy
import sys
import traceback


def run_command(arguments):
    """Execute one command. Return its exit code, or None after an unhandled exception."""
    sys.argv = ["bench", *arguments]
    try:
        runpy.run_module("bench", run_name="__main__")
    except SystemExit as error:
        return error.code or 0
    except Exception:
        traceback.print_exc()
        return None
    return 0


def main():
    errors = []
    for command in json.load(sys.stdin):
        arguments, expected = command["arguments"], command.get("exit_code", 0)
        if (actual := run_command(arguments)) != expected:
            errors.append(
                f"bench {' '.join(arguments)}: expected exit code {expected}, got {actual}."
            )
    sys.exit("\n".join(errors) or 0)


if __name__ == "__main__":
    main()
