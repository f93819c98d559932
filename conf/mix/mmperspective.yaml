# @package mix.mmperspective
defaults:
  - /task@task: multiple_choice
  - /data@data: mmperspective
  - common@_here_
