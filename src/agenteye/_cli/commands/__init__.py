"""Each command's options and steps. `app.py` lists them."""
