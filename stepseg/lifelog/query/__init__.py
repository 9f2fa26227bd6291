"""Read a sentence: what to look for, what to leave out, what came around it, and when and where."""
