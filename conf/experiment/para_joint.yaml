# @package _global_
# The main job: the joint reward on PARA, with reasoning. It needs data.root and a GPU.
defaults:
  - override /data: para
  - override /reward: joint
  - override /model: qwen2_5_vl_7b
  - override /mix: [edits_test]
