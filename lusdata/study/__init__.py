"""From the counts of single clips to a study's scores for each visit."""
