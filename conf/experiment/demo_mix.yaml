# @package _global_
# The demo with a second task: naming the composition of synthetic layouts.
defaults:
  - demo
  - override /mix: [layouts]
trainer: {max_steps: 150, val_check_interval: 25}
