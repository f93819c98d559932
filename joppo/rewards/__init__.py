"""Rewards as plain tensor maths. Shapes: B photos, G rollouts each, d attributes."""

from joppo.rewards.advantages import group_advantages
from joppo.rewards.base import Reward
from joppo.rewards.joint import JointReward
from joppo.rewards.threshold import ThresholdReward
from joppo.rewards.thurstone import ThurstoneReward

__all__ = ["JointReward", "Reward", "ThresholdReward", "ThurstoneReward", "group_advantages"]
