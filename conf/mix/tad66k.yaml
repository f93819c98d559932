# @package mix.tad66k
defaults:
  - /task@task: scoring
  - /data@data: tad66k
  - common_scoring@_here_
weight: 0
