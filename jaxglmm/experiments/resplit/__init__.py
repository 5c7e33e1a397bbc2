"""Methods compared over many train/test splits."""
