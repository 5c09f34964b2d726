"""Loading, hashing and drawing images."""
