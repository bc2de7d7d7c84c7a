"""A live agent's file, and the migrations of earlier formats."""
