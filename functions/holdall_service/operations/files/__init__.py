"""Reading files and their bytes, and the bundles that hold small ones."""
