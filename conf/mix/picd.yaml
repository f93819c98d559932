# @package mix.picd
defaults:
  - /task@task: classify
  - /data@data: picd
  - common@_here_
