"""What moves a prediction, measured by changing the data and predicting again."""
