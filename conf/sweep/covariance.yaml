# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      reward.covariance: within,group,batch
      seed: 0,1,2
