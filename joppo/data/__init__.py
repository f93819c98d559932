"""Photos and their ratings. Nothing here imports torch, so bad input is refused at once."""
