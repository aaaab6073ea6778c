#!/usr/bin/env bash
set -e
source "$(dirname "$0")/_launch.sh"
check_usage $# 2 'CONFIG GPUS [train.py options]'
launch_torchrun "$2" train.py "$1" "${@:3}"
