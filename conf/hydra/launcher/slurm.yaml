# One task for each GPU. Set trainer.devices and trainer.num_nodes, or gpus_per_node and nodes: the rest follows.
defaults:
  - submitit_slurm
partition: null
account: null
timeout_min: 1440
signal_delay_s: 300 # the warning before the time limit: it must leave time for a step and a checkpoint
nodes: ${first:${trainer.num_nodes},1}
gpus_per_node: ${gpus:${trainer.accelerator},${trainer.devices}}
tasks_per_node: ${first:${trainer.devices},${.gpus_per_node},1}
cpus_per_task: ${cores:${trainer.accelerator},${.cpus_per_gpu}}
mem_gb: ${memory:${.tasks_per_node},${model.billions},${.mem_per_gpu},${.mem_per_cpu}} # for a node
additional_parameters: {requeue: true} # at some sites, a job cannot be requeued unless it asks
