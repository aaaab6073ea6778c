#!/usr/bin/env python3
"""The same as ``mmsynssl train``."""

import sys

from mmsynssl.cli import main

if __name__ == '__main__':
    main(['train', *sys.argv[1:]])
