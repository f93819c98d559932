# Synthetic: shapes in known classes of composition, rendered on first use.
defaults: [scenes]
_target_: joppo.data.layouts.read
