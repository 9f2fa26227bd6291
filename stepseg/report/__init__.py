"""Show a run: as one HTML file (`page`), or as matplotlib figures for notebooks (`plots`)."""
