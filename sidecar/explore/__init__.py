"""Looks into the traffic: search, tables by slice, and comparisons."""
