"""What only old files need. Nothing but `load` and resuming imports it."""
