"""Measures a judge against people's labels and seeded defects."""
