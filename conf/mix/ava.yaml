# @package mix.ava
defaults:
  - /task@task: scoring
  - /data@data: ava
  - common@_here_
weight: 0
