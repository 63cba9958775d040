"""What a graph alone says about an effect."""
