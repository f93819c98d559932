# @package _global_
# A judge without reasons learns two tasks: scoring synthetic scenes, and naming the composition of synthetic layouts.
defaults:
  - override /data: scenes
  - override /reward: anchored
  - override /model: small
  - override /mix: [layouts]
task: {style: levels}
sft: {warm_steps: 300, dropout: 0}
rl: {batch_size: 32, group: 2, lr: 3e-3, whole_lr: 2e-4, guess_lr: 1e-4, summed: true, kl: 0, entropy: 0}
trainer: {devices: 1, max_steps: 150, val_check_interval: 25}
