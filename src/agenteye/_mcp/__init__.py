"""`agenteye mcp`: read-only tools for a coding agent, over the Model Context Protocol."""
