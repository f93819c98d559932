"""Metrics, a run's files, and the reports made from them."""
