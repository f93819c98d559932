# Synthetic: rendered on first use.
_target_: joppo.data.scenes.read
folder: ${oc.env:JOPPO_CACHE,${oc.env:XDG_CACHE_HOME,'~/.cache'}/joppo}
train_size: 400
val_size: 80
test_size: 160
