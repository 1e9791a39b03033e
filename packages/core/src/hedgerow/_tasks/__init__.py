"""What is learned: the interface of a task, and classification, multi-label, regression and hyperedge prediction."""
