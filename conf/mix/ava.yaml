# @package mix.ava
defaults:
  - /task@task: scoring
  - /data@data: ava
  - common_scoring@_here_
weight: 0
