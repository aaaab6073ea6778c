#!/usr/bin/env bash
set -e
source "$(dirname "$0")/_launch.sh"
check_usage $# 3 'CONFIG CKPT GPUS [test.py options]'
launch_torchrun "$3" test.py "$1" "$2" "${@:4}"
