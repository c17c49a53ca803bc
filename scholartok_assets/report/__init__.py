"""Plots and the HTML page. They draw stored figures and compute none."""
