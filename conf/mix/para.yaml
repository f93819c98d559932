# @package mix.para
defaults:
  - /task@task: scoring
  - /data@data: para
  - common_scoring@_here_
weight: 0
