"""Finds everything that is wrong with a data set, and saves what a damaged one still holds."""
