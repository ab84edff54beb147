"""The searches for a witness, and its verification on the user's model."""
