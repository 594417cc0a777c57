# Several machines, on their GPUs if they have any. Launch on each with --machine_rank and --main_process_ip.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_machines: 2
num_processes: 2 # on all machines together
main_process_port: 29500
rdzv_backend: static
same_network: true
