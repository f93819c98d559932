# @package _global_
# Both stages on random weights, in under a minute and with no download.
defaults:
  - override /data: scenes_few
  - override /model: tiny
sft: {warm_steps: 3}
trainer: {accelerator: cpu, max_steps: 4, val_check_interval: 2}
