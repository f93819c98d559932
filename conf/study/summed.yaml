# @package _global_
# No reasons, and the reward summed over each score's values.
task: {style: levels}
rl: {summed: true, kl: 0, entropy: 0}
