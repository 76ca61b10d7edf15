"""What a policy is made of: the kinds of value, the sections, and the loaded whole."""
