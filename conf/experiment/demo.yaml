# @package _global_
# The recipe of para_joint, with `small` on synthetic scenes. It needs no data, GPU or account.
defaults:
  - override /data: scenes_demo
  - override /reward: joint
  - override /model: small
sft: {warm_steps: 250, batch_size: 24}
rl: {batch_size: 20}
reasons: {train_size: 64, val_size: 8, test_size: 24}
trainer: {devices: 1, max_steps: 80, val_check_interval: 20}
