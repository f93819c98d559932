# VisualQuality-R1's reward, which has calibration=0.
_target_: joppo.rewards.ThurstoneReward
gamma: 1e-3
calibration: 0.25
