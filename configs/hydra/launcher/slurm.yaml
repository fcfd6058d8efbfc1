# One Slurm job for each of a sweep's: -m hydra/launcher=slurm hydra.launcher.partition=NAME. Needs the slurm extra.
defaults:
  - submitit_slurm

tasks_per_node: 1 # it starts its own processes
gpus_per_node: ${processes}
cpus_per_task: 16
mem_gb: 64
timeout_min: 720
signal_delay_s: 120 # before its time runs out, a job is told to save,
max_num_timeout: 3 # and is queued again this many times; pre-emption does not count
additional_parameters:
  requeue: true # some clusters forbid it unless asked
setup: # in some versions of Slurm, srun does not inherit the CPUs that sbatch asked for
  - export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"
