_target_: joppo.rewards.JointReward
covariance: within # or group, or batch (the most literal reading of the paper)
gamma: 1e-3 # ours: the paper does not give it
ridge: 1e-4
calibration: 0.25 # ours; 0 is the paper
anchor: 0 # ours: holds every score near the rating
weights: # how far each attribute is trusted, from 0 to 1 (the paper)
  composition: 1.0
  color: 1.0
  depth_of_field: 1.0
  lighting: 1.0
  content: 1.0
