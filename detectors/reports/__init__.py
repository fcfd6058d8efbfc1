"""What people look at: tables and TensorBoard."""
