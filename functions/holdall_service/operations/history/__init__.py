"""Going back and branching: the timeline, checkpoints, forks and pruning."""
