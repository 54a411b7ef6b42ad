"""Setting a site up and checking it: init, install, doctor, wheelhouse, and the references."""
