"""The `tallybook` command."""

import signal
import sys

from tallybook import _native


def main() -> int:
    """Runs the command line, and returns the exit status."""
    # Python's own handler would only run once the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["tallybook", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
