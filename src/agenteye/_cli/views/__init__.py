"""How the commands print what they have found."""
