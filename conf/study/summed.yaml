# @package _global_
# Half the rollouts, with the reward summed over each score's values.
rl: {group: 3, lr: 1.5e-3, summed: true, kl: 0}
