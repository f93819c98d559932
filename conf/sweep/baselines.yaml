# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      reward: joint,thurstone,threshold
      seed: 0,1,2
