"""Prompts and answer forms, as text. One file for each task."""
