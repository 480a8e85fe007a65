"""`rf.check`, which finds everything that is wrong with a data set."""
