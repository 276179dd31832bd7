"""Asking the indexers, side by side and within their quotas."""
