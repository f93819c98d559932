# `joppo teach` with no GPU, key or rating. `observer` has its settings.
_target_: joppo.teaching.builtin.Builtin
