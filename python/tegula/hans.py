"""HANS lossless float compression."""
