# @package _global_
# The paper's recipe on PARA, with our reward for true reasons. It needs data.root, and a GPU unless model=small.
defaults:
  - override /data: para
  - override /reward: joint
  - override /model: qwen2_5_vl_7b
  - override /budget: ${model} # sizes that fit the model's hardware
  - override /mix: [edits_test]
