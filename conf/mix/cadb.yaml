# @package mix.cadb
defaults:
  - /task@task: composition
  - /data@data: cadb
  - common@_here_
