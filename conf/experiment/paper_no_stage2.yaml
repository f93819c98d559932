# @package _global_
# The paper's ablation without stage 2.
defaults:
  - paper
trainer: {max_steps: 0}
