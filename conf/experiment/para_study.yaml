# @package _global_
# The study's common ground: a judge that reasons takes one pass over 2,400 PARA photos. See +sweep=study.
defaults:
  - override /data: para_sample
  - override /model: small
data: {train_size: 2400}
sft: {warm_steps: 300}
rl: {batch_size: 16, group: 4, summed: false, kl: 0.04}
reasons: {train_size: 0, val_size: 0, test_size: 0} # no edits, so that every variant sees the same photos
trainer: {accelerator: cpu, max_steps: 150, val_check_interval: 75}
