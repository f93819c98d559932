# @package _global_
# The study's common ground: one pass over 2,400 PARA photos by plain GRPO, then a test with edits. See +sweep=study.
defaults:
  - override /data: para_sample
  - override /reward: joint
  - override /model: small
  - override /mix: [edits_test]
model: {backbone: {units: 0}}
data: {train_size: 2400}
rl: {batch_size: 16, group: 6, lr: 3e-4, whole_lr: 2.5e-5, summed: false, kl: 0.04}
trainer: {accelerator: cpu, max_steps: 150, val_check_interval: 25}
