# @package _global_
model:
  billions: 3.8
  backbone:
    _target_: joppo.policy.backbones.qwen.Qwen
    name: Qwen/Qwen2.5-VL-3B-Instruct
    revision: null
    max_pixels: 401408 # 512 tokens
  chunking: {sample_rows: 64} # fewer where the GPU lacks the room
