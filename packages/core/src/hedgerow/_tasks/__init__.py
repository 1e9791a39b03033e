"""What is learned from labels: the interface, classification, multi-label and regression."""
