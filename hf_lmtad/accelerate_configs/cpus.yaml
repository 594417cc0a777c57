# Several processes on one machine's cores. Override the count with --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU # the launcher starts only one process for MULTI_CPU, unless it has MPI
gpu_ids: "-1,-1" # hides every GPU; the launcher insists on two ids
num_machines: 1
num_processes: 2
