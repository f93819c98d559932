# @package _global_
model:
  billions: 8.3
  backbone:
    _target_: joppo.policy.backbones.qwen.Qwen
    name: Qwen/Qwen2.5-VL-7B-Instruct
    revision: null
    max_pixels: 401408 # 512 tokens
  chunking: {sample_rows: 64} # fewer where the GPU lacks the room
