"""The model and how it is run. Shapes: B photos, G rollouts each, R = B·G, P prompt and T answer tokens."""
