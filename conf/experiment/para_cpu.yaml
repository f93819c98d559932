# @package _global_
# para_joint on `small`, sized for two cores. It needs data.root.
defaults:
  - override /data: para_sample
  - override /reward: joint
  - override /model: small
trainer: {accelerator: cpu, max_steps: 1000, val_check_interval: 100}
