"""Recordings: folders of tables that stand for a stretch of a cluster's life."""
