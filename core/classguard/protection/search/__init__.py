"""The searches for a witness: a targeted adversarial example that lies in the protected classes."""
