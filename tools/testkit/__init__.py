"""What tests need under Bazel and under plain pytest: devices, inputs and isolation."""
