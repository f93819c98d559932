# @package _global_
# The best judge that we can train on two cores: `small`, with our additions to the reward. It needs data.root.
defaults:
  - override /data: para_sample
  - override /reward: anchored
  - override /model: small
  - override /mix: [edits]
trainer: {accelerator: cpu, max_epochs: 3}
