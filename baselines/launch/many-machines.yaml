# Run on each machine, with its --machine_rank and the first one's --main_process_ip.
# num_processes counts the GPUs of all machines. Resuming needs a shared disk.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
use_cpu: false
gpu_ids: all
num_machines: 2
num_processes: 16
main_process_port: 29500
rdzv_backend: static
same_network: true
