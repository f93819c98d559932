# @package mix.pairs
# Which of two of the main data set's photos is better.
defaults:
  - /task@task: compare
  - common@_here_
data: ${data}
