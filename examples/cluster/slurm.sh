#!/usr/bin/env bash
# A fit on 16 GPUs, and then a catalogue search on the same:  sbatch slurm.sh CATALOGUE PEAKS
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
set -euo pipefail
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

# Each rank takes the GPU of its place on the node.
HEADRACE_DEVICE=cuda mpirun --map-by "slot:PE=$SLURM_CPUS_PER_TASK" python fit.py model.hr

# Each worker sees one GPU. If time runs out, the same job again does the partitions that are missing.
address=tcp://$(hostname):8786
dask scheduler --port 8786 --no-dashboard &
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --gpus-per-task=1 dask worker "$address" --nthreads 1 --no-dashboard &
trap 'kill $(jobs -p)' EXIT
headrace period "$1" --group oid --device cuda --scheduler "$address" -o "$2"
