# @package _global_
# Anchored, with a third of each batch given to edits.
defaults:
  - anchored
  - override /mix: [edits]
mix: {edits: {weight: 0.5}}
