"""What a direction stands for, what writes it, and whether the model uses it."""
