"""The tools that check, repair, pack, preview, index and write data sets."""
