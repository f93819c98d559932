# Ours: the joint reward, with the attributes held to the scale too.
defaults: [joint]
anchor: 1.25
