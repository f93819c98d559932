# @package mix.aadb
defaults:
  - /task@task: scoring
  - /data@data: aadb
  - common@_here_
weight: 0
