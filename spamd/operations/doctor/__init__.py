"""Find what is wrong with a site, and say how to mend it."""
