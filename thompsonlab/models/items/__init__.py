"""A prior over new items, learned from past items' text, features and clicks."""
