# @package mix.layouts
defaults:
  - /task@task: classify
  - /data@data: layouts
  - common@_here_
