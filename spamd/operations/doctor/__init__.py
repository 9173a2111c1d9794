"""Find what is wrong with a site, and say how to fix it."""
