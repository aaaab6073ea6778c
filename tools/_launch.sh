# Sourced by the dist_* and slurm_* scripts.

TOOLS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PYTHONPATH="$TOOLS/..${PYTHONPATH:+:$PYTHONPATH}"

# check_usage ACTUAL_COUNT MINIMUM_COUNT TEXT
check_usage() {
    if (($1 < $2)); then
        echo "usage: $0 $3" >&2
        exit 2
    fi
}

# launch_torchrun RANKS TOOL ARGUMENT...
launch_torchrun() {
    exec python -m torch.distributed.run \
        --nnodes="${NNODES:-1}" \
        --node-rank="${NODE_RANK:-0}" \
        --master-addr="${MASTER_ADDR:-127.0.0.1}" \
        --master-port="${PORT:-29500}" \
        --nproc-per-node="$1" \
        "$TOOLS/$2" "${@:3}" --launcher pytorch
}

# launch_slurm PARTITION JOB_NAME TOOL ARGUMENT...
launch_slurm() {
    local per_node=${GPUS_PER_NODE:-8} extra
    read -ra extra <<<"${SRUN_ARGS:-}"
    exec srun --partition="$1" --job-name="$2" \
        --gres="gpu:$per_node" \
        --ntasks="${GPUS:-8}" \
        --ntasks-per-node="$per_node" \
        --cpus-per-task="${CPUS_PER_TASK:-5}" \
        --kill-on-bad-exit=1 \
        "${extra[@]}" \
        python -u "$TOOLS/$3" "${@:4}" --launcher slurm
}
