"""One module a page. Each turns a `Source` into what its template shows."""
