"""What is made from a result."""
