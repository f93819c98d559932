# @package mix.aadb
defaults:
  - /task@task: scoring
  - /data@data: aadb
  - common_scoring@_here_
weight: 0
