"""Hydra configs. This file lets them ship in the wheel as `joppo.conf`."""
