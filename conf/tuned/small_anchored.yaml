# @package _global_
# model=small with reward=anchored: the quick judge, which gives no reasons.
model: {backbone: {dropout: 0}}
task: {style: levels}
sft: {warm_steps: 300}
rl: {batch_size: 32, group: 2, lr: 3e-3, whole_lr: 2e-4, guess_lr: 1e-4, summed: true, kl: 0, entropy: 0}
