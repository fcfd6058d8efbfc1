# One Slurm job for each of a sweep's: -m hydra/launcher=slurm hydra.launcher.partition=NAME. Needs the slurm extra.
defaults:
  - submitit_slurm

tasks_per_node: 1 # it starts its own processes
gpus_per_node: ${processes}
cpus_per_task: 16
mem_gb: 64
timeout_min: 720
max_num_timeout: 3 # a job that runs out of time is queued again, and resumes
