"""The loader: it chooses the order, keeps batches in flight and delivers them."""
