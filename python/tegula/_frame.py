"""tegula's own lossless frame."""
