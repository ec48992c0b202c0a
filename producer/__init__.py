"""Turning files into traffic: replay, label delays, scenarios, a simulated reviewer and label import."""
