"""The named recipes, in one file for each family of methods."""
