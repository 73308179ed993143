"""One function for each page, from the store and an address to what its template shows."""
