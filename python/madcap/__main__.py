"""The `madcap` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would hold an interrupt until the native call returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
