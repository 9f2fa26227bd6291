"""Topics, submissions and scores of the lifelog challenges."""
