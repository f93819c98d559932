# @package _global_
# The same scores, with no reasons before them.
task: {style: scores}
