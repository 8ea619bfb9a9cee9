"""Grade the results of the steps taken, and tell what remains to be done."""
