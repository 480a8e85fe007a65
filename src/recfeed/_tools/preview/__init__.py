"""`rf.preview`, which draws samples before and after their steps."""
