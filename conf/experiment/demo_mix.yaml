# @package _global_
# The demo with a second task: naming the composition of synthetic layouts.
defaults:
  - demo
  - override /mix: [layouts]
mix: {layouts: {weight: 1}}
rl: {batch_size: 32}
trainer: {max_steps: 200, val_check_interval: 20}
