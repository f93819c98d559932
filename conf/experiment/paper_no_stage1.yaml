# @package _global_
# The paper's ablation without stage 1.
defaults:
  - paper
sft: {file: null, warm_steps: 0}
