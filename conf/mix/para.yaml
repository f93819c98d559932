# @package mix.para
defaults:
  - /task@task: scoring
  - /data@data: para
  - common@_here_
weight: 0
