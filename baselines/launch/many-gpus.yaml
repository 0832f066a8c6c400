# One process for each GPU; pass --num_processes for more than two.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
use_cpu: false
gpu_ids: all
num_processes: 2
