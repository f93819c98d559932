# @package _global_
# For +experiment=para_study. docs/results.md has what it found.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      +study: within,no_reasons,thurstone,threshold
