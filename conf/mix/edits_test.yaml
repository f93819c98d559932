# @package mix.edits
# Edits in the test alone.
defaults:
  - edits@_here_
weight: 0
