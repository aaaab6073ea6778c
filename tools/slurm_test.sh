#!/usr/bin/env bash
set -e
source "$(dirname "$0")/_launch.sh"
check_usage $# 4 'PARTITION JOB_NAME CONFIG CKPT [test.py options]'
launch_slurm "$1" "$2" test.py "${@:3}"
