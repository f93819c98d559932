# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      reward.gamma: 1e-4,1e-2,1
      reward.weights.color: 0,0.5,1
      seed: 0,1,2
