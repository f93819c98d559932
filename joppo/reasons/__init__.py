"""What can be said about a photo: the claims, how they are worded, and how they are found in any judge's text."""
