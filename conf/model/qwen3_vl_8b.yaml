# @package _global_
model:
  billions: 8.8
  backbone:
    _target_: joppo.policy.backbones.qwen.Qwen
    name: Qwen/Qwen3-VL-8B-Instruct
    revision: null
    max_pixels: 524288 # 512 tokens
  chunking: {sample_rows: 64} # fewer where the GPU lacks the room
