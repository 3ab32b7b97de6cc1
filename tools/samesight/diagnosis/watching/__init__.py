"""What the tensors of a program, and images made for it, show of its fault."""
