# Q-Insight's reward.
_target_: joppo.rewards.ThresholdReward
tolerance: 0.35
