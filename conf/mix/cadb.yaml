# @package mix.cadb
defaults:
  - /task@task: composition
  - /data@data: cadb
  - common_scoring@_here_
