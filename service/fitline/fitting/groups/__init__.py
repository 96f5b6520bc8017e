"""The passes and the solving behind `group_by`: a regression for each group of rows, all at once."""
