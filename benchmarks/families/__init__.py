"""One module for each family of benchmarks. Every module here is loaded."""
