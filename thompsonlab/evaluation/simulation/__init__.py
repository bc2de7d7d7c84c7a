"""Playing agents on an environment's tasks: compiled or in Python, here or on workers."""
