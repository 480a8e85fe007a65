"""What every other package builds on: errors, options, targets, plans and the native core."""
