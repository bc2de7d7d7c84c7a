"""Reports: one HTML file each, with no need of a network."""
