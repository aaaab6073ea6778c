#!/usr/bin/env python3
"""The same as ``mmsynssl test``."""

import sys

from mmsynssl.cli import main

if __name__ == '__main__':
    main(['test', *sys.argv[1:]])
