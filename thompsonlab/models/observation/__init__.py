"""What stands between an arm's mean and a reported reward: periods, positions, delays and users."""
