"""The fitting strategy: from a problem to each member's solution and status."""
