# @package _global_
# The paper's recipe, its baselines and its ablations.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +experiment: paper,q_insight,visualquality_r1,artimuse,paper_no_stage1,paper_no_stage2,paper_overall_first
