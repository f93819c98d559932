"""The two stages as LightningModules, and what a long run needs around them."""
