# @package _global_
model:
  billions: 2.1
  backbone:
    _target_: joppo.policy.backbones.qwen.Qwen
    name: Qwen/Qwen3-VL-2B-Instruct
    revision: null
    max_pixels: 524288 # 512 tokens
  chunking: {sample_rows: 64} # fewer where the GPU lacks the room
