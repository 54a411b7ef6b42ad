"""The web page and `/metrics`. The pages read a `Source`, so a replay's report shares them."""
