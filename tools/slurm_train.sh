#!/usr/bin/env bash
set -e
source "$(dirname "$0")/_launch.sh"
check_usage $# 4 'PARTITION JOB_NAME CONFIG WORK_DIR [train.py options]'
launch_slurm "$1" "$2" train.py "$3" --work-dir "$4" "${@:5}"
