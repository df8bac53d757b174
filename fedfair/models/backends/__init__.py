"""What trains a model: the compiled kernel, or PyTorch."""
