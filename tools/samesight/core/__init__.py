"""What the tasks share: results, verdicts, statistics and plans."""
