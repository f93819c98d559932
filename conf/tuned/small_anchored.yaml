# @package _global_
# model=small with reward=anchored. Without the anchor, the summed reward can turn the attributes upside down.
rl: {batch_size: 32, group: 2, lr: 3e-3, summed: true, kl: 0}
