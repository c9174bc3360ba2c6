"""What goes wrong most: finding the faults that recur in runs, counting them, and making cases of them."""
